//! The arithmetic: weights, working memory and the attention cache against what there is.

use heartwood_protocol::local::{Fit, Gpu, Hardware, Runtime, size};
use heartwood_protocol::{Code, Diagnostic, Result};

use crate::Needs;

/// The part of a GPU's memory that vLLM is told to use.
pub const GPU_SHARE: f64 = 0.9;
/// The rest of a computer's memory is left to the analysis.
const MEMORY_SHARE: f64 = 0.75;

const GIB: u64 = 1 << 30;
const GPU_WORKING_BYTES: u64 = 3 * GIB;
const CPU_WORKING_BYTES: u64 = GIB / 2;
const LEAST_CAPABILITY: f64 = 7.5;

/// With less, the instructions and one script's output fill the window.
const LEAST_TOKENS: u32 = 8192;
/// Less than this does not hold the instructions.
const UNUSABLE_TOKENS: u32 = 2000;

/// What the researcher asked for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Preferences {
    pub context_tokens: Option<u32>,
    pub gpus: Option<u32>,
}

/// Uses the fewest GPUs that hold the usual window, or failing that the largest window there is.
pub fn fit(needs: &Needs, hardware: &Hardware, wish: Preferences) -> Result<Fit> {
    let longest = needs.shape.map_or(u32::MAX, |shape| shape.max_tokens);
    let usual = needs.usual_tokens.unwrap_or(match (needs.shape, needs.runtime) {
        (None, _) => LEAST_TOKENS,
        // A CPU would take hours to read more.
        (_, Runtime::LlamaCpp) => 32_768,
        (_, Runtime::Vllm) => 131_072,
    });
    let wanted = wish.context_tokens.unwrap_or(usual.min(longest));
    if longest < wanted.max(UNUSABLE_TOKENS) {
        return Err(Code::DoesNotFit.says(
            format!(
                "the model's window is at most {longest} tokens, and {} are needed",
                wanted.max(UNUSABLE_TOKENS)
            ),
            "ask for a smaller window, or choose another model",
        ));
    }
    let least = wish.context_tokens.unwrap_or(wanted.min(LEAST_TOKENS));
    let options = match needs.runtime {
        Runtime::LlamaCpp => {
            let room = (hardware.memory_bytes as f64 * MEMORY_SHARE) as u64;
            vec![Spread { needs, gpus: Vec::new(), room, working: CPU_WORKING_BYTES }]
        }
        Runtime::Vllm => spreads(needs, &hardware.gpus, wish.gpus)?,
    };
    let enough = wanted.min(wish.context_tokens.unwrap_or(32_768));
    let roomiest = options.iter().rev().max_by_key(|option| option.tokens());
    let best = options.iter().find(|option| option.tokens() >= enough).or(roomiest);
    match best.filter(|best| best.tokens() >= least) {
        Some(best) => {
            let context_tokens = wanted.min((best.tokens() / 1024 * 1024).max(least));
            Ok(Fit {
                runtime: needs.runtime,
                context_tokens,
                gpus: best.gpus.clone(),
                memory_bytes: best.bytes(context_tokens),
                tool_parser: needs.tool_parser.clone(),
            })
        }
        None => Err(options.last().expect("there is always one").too_small(least)),
    }
}

/// The model over some GPUs, or in the computer's memory. Sizes are for each device.
struct Spread<'a> {
    needs: &'a Needs,
    gpus: Vec<usize>,
    room: u64,
    working: u64,
}

impl Spread<'_> {
    fn ways(&self) -> u64 {
        self.gpus.len().max(1) as u64
    }

    /// A key and a value of two bytes each, for each of this device's heads in each layer.
    fn token_bytes(&self) -> u64 {
        self.needs.shape.map_or(128 << 10, |shape| {
            let heads = (u64::from(shape.kv_heads) / self.ways()).max(1);
            [shape.layers.into(), shape.head_size.into(), heads]
                .into_iter()
                .fold(4, u64::saturating_mul)
        })
    }

    fn bytes(&self, tokens: u32) -> u64 {
        let cache = self.token_bytes().saturating_mul(tokens.into());
        (self.needs.weight_bytes / self.ways()).saturating_add(self.working).saturating_add(cache)
    }

    fn tokens(&self) -> u32 {
        let tokens = self.room.saturating_sub(self.bytes(0)) / self.token_bytes().max(1);
        tokens.try_into().unwrap_or(u32::MAX)
    }

    fn too_small(&self, tokens: u32) -> Diagnostic {
        let place = match self.gpus.len() {
            0 => "of memory".to_owned(),
            1 => "on one GPU".to_owned(),
            count => format!("on each of {count} GPUs"),
        };
        let (needed, room) = (size(self.bytes(tokens)), size(self.room));
        let room = if room == needed { "a little less".to_owned() } else { room };
        Code::DoesNotFit.says(
            format!(
                "with a window of {tokens} tokens the model needs about {needed} \
                 {place}, and {room} can be used"
            ),
            "choose a smaller model or window; `heartwood models managed` shows what fits",
        )
    }
}

/// Fewest GPUs first, and never none.
fn spreads<'a>(needs: &'a Needs, gpus: &[Gpu], wished: Option<u32>) -> Result<Vec<Spread<'a>>> {
    let least = needs.least_capability.unwrap_or(LEAST_CAPABILITY);
    let mut usable: Vec<_> = (0..gpus.len()).collect();
    usable.retain(|&at| gpus[at].compute_capability.is_none_or(|own| own >= least));
    usable.sort_by_key(|&at| std::cmp::Reverse(gpus[at].memory_bytes));
    let refuse = |why: String, hint: &str| Err(Code::DoesNotFit.says(why, hint));
    let others = "`heartwood models managed` shows what can run here";
    match (gpus.first(), usable.len()) {
        (None, _) => {
            return refuse("the model needs an NVIDIA GPU, and none was found".to_owned(), others);
        }
        (Some(Gpu { name, compute_capability, .. }), 0) => {
            let (own, who) = (
                compute_capability.unwrap_or(0.0),
                if least > LEAST_CAPABILITY { "this model's number format" } else { "vLLM" },
            );
            return refuse(
                format!(
                    "{who} needs a GPU of compute capability {least:.1}, and {name} has {own:.1}"
                ),
                others,
            );
        }
        (_, count) if wished.is_some_and(|wished| wished as usize > count) => {
            return refuse(
                format!("only {count} usable GPUs were found"),
                "ask for fewer, or leave the number out",
            );
        }
        _ => {}
    }
    let divides = |ways: &u32| {
        needs.most_gpus.is_none_or(|most| *ways <= most)
            && needs.shape.is_none_or(|shape| {
                shape.heads % ways == 0
                    && (shape.kv_heads % ways == 0 || ways.is_multiple_of(shape.kv_heads))
            })
    };
    let possible: Vec<_> = (1..=usable.len() as u32).filter(divides).collect();
    // The other dimensions of a model divide by powers of two more surely.
    let counts = possible
        .iter()
        .filter(|&&ways| wished.map_or(ways.is_power_of_two(), |wished| ways == wished));
    let spread = |&ways: &u32| {
        let chosen = usable[..ways as usize].to_vec();
        let smallest = chosen.iter().map(|&at| gpus[at].memory_bytes).min().unwrap_or(0);
        Spread {
            needs,
            gpus: chosen,
            room: (smallest as f64 * GPU_SHARE) as u64,
            working: GPU_WORKING_BYTES,
        }
    };
    let spreads: Vec<_> = counts.map(spread).collect();
    if spreads.is_empty() {
        let possible = possible.iter().map(u32::to_string).collect::<Vec<_>>().join(" or ");
        return refuse(
            format!("the model cannot be split over {} GPUs", wished.unwrap_or(0)),
            &format!("ask for {possible}"),
        );
    }
    Ok(spreads)
}
