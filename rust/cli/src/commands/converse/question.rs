//! What Heartwood itself asks in a conversation: about held files, a stand-in, or a run's outputs.
//!
//! None of it has to be answered. A line that is no answer is a message as usual, and whatever was
//! asked about stays hidden.

use heartwood_present::checks::ASK_REASON;
use heartwood_protocol::checks::{Rule, Verdict};
use heartwood_protocol::data::{Data, HeldGroup, RunReview};
use heartwood_protocol::methods::{KeepHeld, ListData, OpenData, OutputChoice, ReviewRun};
use heartwood_protocol::{Code, Result};

use crate::commands::drafting::{Drafting, Keeping};
use crate::commands::{Context, release};
use crate::terminal::{render_checks, render_data as render};

pub(super) enum Question {
    Held {
        groups: Vec<HeldGroup>,
        may_open: bool,
    },
    StandIn(Box<Drafting>),
    /// About the output at `next`. `released` are the paths of those before it that were released.
    Release {
        review: Box<RunReview>,
        next: usize,
        released: Vec<String>,
    },
}

#[derive(Default)]
pub(super) struct Step {
    pub text: String,
    pub question: Option<Question>,
    /// For the agent.
    pub message: Option<String>,
}

impl Step {
    fn after(self, text: &str) -> Self {
        Self { text: text.to_owned() + &self.text, ..self }
    }
}

impl Question {
    pub(super) fn about_held(data: &Data) -> Step {
        let (groups, may_open) = (Vec::from_iter(data.unanswered().cloned()), data.may_open);
        if groups.is_empty() {
            return Step::default();
        }
        let text = render::question(&groups, may_open);
        Step { text, question: Some(Self::Held { groups, may_open }), message: None }
    }

    pub(super) fn about_latest_run(context: &Context, rule: Option<Rule>) -> Result<Step> {
        let review = context.client.call(ReviewRun { run: None, rule })?;
        let heading = format!("\n{}", render_checks::review(&review));
        Ok(about_output(context, Box::new(review), 0, Vec::new())?.after(&heading))
    }

    /// `None` if the line is no answer. The question stands until a step takes its place.
    pub(super) fn answer(&mut self, context: &Context, line: &str) -> Option<Result<Step>> {
        let (word, rest) =
            line.split_once(' ').map_or((line, ""), |(word, rest)| (word, rest.trim()));
        let word = word.to_lowercase();
        Some(match (self, word.as_str(), rest) {
            (Self::Held { .. }, "k" | "keep", "") => keep(context),
            (Self::Held { groups, may_open: true }, "o" | "open", _) => {
                let chosen = match rest {
                    "" => &groups[..],
                    number => std::slice::from_ref(
                        groups.get(number.parse::<usize>().ok()?.checked_sub(1)?)?,
                    ),
                };
                let paths = chosen.iter().flat_map(|group| group.paths.clone()).collect();
                let opened = context.client.call(OpenData { paths });
                opened
                    .map(|data| Self::about_held(&data).after(&format!("{}\n", data.sees.sentence)))
            }
            (Self::StandIn(drafting), "y" | "yes", "") => {
                drafting.accept(context).and_then(|(_, said)| Ok(keep(context)?.after(&said)))
            }
            (Self::StandIn(_), "n" | "no", "") => {
                Ok(Step::default().after("They stay held, with no stand-in. /data asks again.\n"))
            }
            (Self::StandIn(drafting), ..) => {
                let change = drafting.understand(&word, rest)?;
                drafting
                    .change(context, change)
                    .and_then(|()| about_stand_in(context, drafting.clone()))
            }
            (
                Self::Release { review, next, released },
                "y" | "yes" | "n" | "no" | "anyway",
                rest,
            ) if rest.is_empty() || word == "anyway" => {
                let each = &review.outputs[*next];
                let chosen = match (word.as_str(), each.checked.verdict) {
                    ("n" | "no", _) => None,
                    ("anyway", Verdict::Findings) if rest.is_empty() => {
                        return Some(Ok(ask(
                            review,
                            *next,
                            released,
                            &format!("{ASK_REASON}. Type it after `anyway`.\n"),
                        )));
                    }
                    ("anyway", Verdict::Findings) => Some(&each.output),
                    ("anyway", Verdict::Unexamined) if rest.is_empty() => Some(&each.output),
                    ("anyway", _) => return None,
                    (_, Verdict::Clear) => Some(&each.output),
                    _ if each.suppressed.is_some() => each.suppressed.as_ref(),
                    _ => {
                        return Some(Ok(ask(
                            review,
                            *next,
                            released,
                            "It is not clear, so a yes is not enough.\n",
                        )));
                    }
                };
                let reason = Some(rest.to_owned()).filter(|it| !it.is_empty());
                let done = chosen.map(|it| {
                    release::release(context, OutputChoice { reason, ..review.choose(it) })
                });
                if let Some(Err(refusal)) = &done
                    && refusal.code == Code::NeedsReason
                {
                    let each = &mut review.outputs[*next];
                    (each.checked.verdict, each.suppressed) = (Verdict::Findings, None);
                    let said = crate::terminal::render::warning(&refusal.message);
                    return Some(Ok(ask(review, *next, released, &said)));
                }
                done.unwrap_or(Ok(("Not released.\n".to_owned(), None))).and_then(|(said, path)| {
                    released.extend(path);
                    Ok(about_output(context, review.clone(), *next + 1, released.clone())?
                        .after(&said))
                })
            }
            _ => return None,
        })
    }
}

/// Shows the next stand-in. When there is none left, the rest is noted as kept.
fn keep(context: &Context) -> Result<Step> {
    let data = context.client.call(ListData {})?;
    if let Some(wanted) = data.next_to_declare() {
        return about_stand_in(
            context,
            Box::new(Drafting::new(context, wanted.clone(), Keeping::default(), false)?),
        );
    }
    for group in data.unanswered() {
        context.client.call(KeepHeld { folder: group.folder.clone(), kind: group.kind })?;
    }
    Ok(Step::default().after(&format!("{}\n", data.sees.sentence)))
}

fn about_stand_in(context: &Context, drafting: Box<Drafting>) -> Result<Step> {
    let choices = [("y", "use this stand-in")]
        .into_iter()
        .chain(drafting.choices())
        .chain([("n", "not now")]);
    let text = drafting.preview(context)? + &render::choices("Is this stand-in right?", choices);
    Ok(Step { text, question: Some(Question::StandIn(drafting)), message: None })
}

fn about_output(
    context: &Context,
    review: Box<RunReview>,
    next: usize,
    released: Vec<String>,
) -> Result<Step> {
    let Some(each) = review.outputs.get(next) else {
        let message = (!released.is_empty())
            .then(|| format!("I released {}. Describe what it shows.", released.join(", ")));
        let text = if message.is_some() {
            ""
        } else {
            "Nothing was released. /release shows the outputs again.\n"
        };
        return Ok(Step { message, ..Step::default() }.after(text));
    };
    let shown = release::shown(context, &review, each)?;
    Ok(ask(&review, next, &released, &shown))
}

/// Puts the question about the output at `next`, after `said`.
fn ask(review: &RunReview, next: usize, released: &[String], said: &str) -> Step {
    let each = &review.outputs[next];
    let choices = [
        each.suppressed.as_ref().map(|_| ("y", "release the suppressed copy")),
        Some(match each.checked.verdict {
            Verdict::Clear => ("y", "release it to the model"),
            Verdict::Unexamined => {
                ("anyway", "release it: I have looked at what the checks could not")
            }
            Verdict::Findings => ("anyway REASON", "release it as it is, despite the findings"),
        }),
        Some(("n", "keep it from the model")),
    ];
    let question =
        format!("Release {} ({} of {})?", each.output.name, next + 1, review.outputs.len());
    let text = said.to_owned() + &render::choices(&question, choices.into_iter().flatten());
    let question =
        Question::Release { review: Box::new(review.clone()), next, released: released.to_vec() };
    Step { text, question: Some(question), message: None }
}
