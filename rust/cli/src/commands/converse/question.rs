//! What Heartwood itself asks in a conversation: about held files, a stand-in, or a run's outputs.
//!
//! None of it has to be answered. A line that is no answer is a message as usual, and whatever was
//! asked about stays hidden.

use heartwood_present as present;
use heartwood_protocol::Result;
use heartwood_protocol::data::{Data, HeldGroup, Proposer, RunReview};
use heartwood_protocol::methods::{KeepHeld, ListData, OpenData, ReviewRun};

use crate::commands::drafting::{Drafting, Keeping};
use crate::commands::release::Taken;
use crate::commands::{Context, release};
use crate::terminal::render_data as render;

pub(super) enum Question {
    Held { groups: Vec<HeldGroup>, may_open: bool },
    StandIn(Box<Drafting>),
    Release(Box<RunReview>),
}

#[derive(Default)]
pub(super) struct Step {
    pub text: String,
    pub question: Option<Question>,
    /// The run whose outputs have just been decided on.
    pub decided: Option<Proposer>,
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
        Step { text, question: Some(Self::Held { groups, may_open }), decided: None }
    }

    pub(super) fn about_run(context: &Context, wanted: ReviewRun) -> Result<Step> {
        let review = context.client.call(wanted)?;
        let text =
            format!("\n{}{}", release::all_shown(context, &review)?, release::question(&review));
        Ok(Step { text, question: Some(Self::Release(Box::new(review))), decided: None })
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
            (Self::Release(review), ..) => {
                let answer = present::release::answer(review, line)?;
                release::take(context, review, answer).map(|taken| match taken {
                    Taken::Again(text) => {
                        Step { text, question: Some(Self::Release(review.clone())), decided: None }
                    }
                    Taken::Decided(text) => {
                        Step { text, question: None, decided: review.run.proposed.clone() }
                    }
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
    Ok(Step { text, question: Some(Question::StandIn(drafting)), decided: None })
}
