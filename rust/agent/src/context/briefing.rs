//! What the model has been told of the project.
//!
//! The system prompt stays as it first was, since a service's cache and a model's reasoning both
//! depend on every byte before them. A part that changes is told again, in a message.

use heartwood_protocol::{Digest, Event, PromptPart};

use super::skills;

pub(crate) const NEWS: &str =
    "[The project has changed. This replaces what you were told of the same things.";

#[derive(Clone)]
pub(crate) struct Briefing {
    /// Of the model and its tools.
    basis: Digest,
    opening: Vec<PromptPart>,
    /// With the changes since.
    told: Vec<PromptPart>,
}

impl Briefing {
    pub(crate) fn new(basis: Digest, parts: &[PromptPart]) -> Self {
        Self { basis, opening: parts.to_vec(), told: parts.to_vec() }
    }

    pub(crate) fn system(&self) -> String {
        self.opening.iter().map(|part| &*part.text).collect()
    }

    /// What follows OpenHands' own prompt, which gives the agent another name and lists the Skills.
    pub(crate) fn for_openhands(&self) -> (String, Vec<(&str, &str)>) {
        let others = self.opening.iter().filter(|part| !skills::is_index(part));
        let text = String::from_iter(others.map(|part| &*part.text));
        (
            text.replacen("You are Heartwood,", "Here you work within Heartwood, as", 1),
            self.opening.iter().filter_map(skills::described).collect(),
        )
    }

    pub(crate) fn has_basis(&self, basis: &Digest) -> bool {
        self.basis == *basis
    }

    /// What brings the model up to `now`, if anything has to.
    pub(crate) fn event(old: Option<&Self>, basis: Digest, now: Vec<PromptPart>) -> Option<Event> {
        // The words of a Skill that has gone may be the reason why it went.
        let keeps_skills = |old: &Self| {
            old.told.iter().filter(|part| skills::is_index(part)).all(|part| now.contains(part))
        };
        let Some(old) = old.filter(|old| old.basis == basis && keeps_skills(old)) else {
            return Some(Event::Briefed { parts: now, basis: Some(basis) });
        };
        let gone = old.told.iter().filter(|old| now.iter().all(|part| part.topic != old.topic));
        let gone = gone.map(|part| PromptPart::new(&part.topic, ""));
        let changed = now.iter().filter(|part| !old.told.contains(part)).cloned();
        let parts = Vec::from_iter(changed.chain(gone));
        (!parts.is_empty()).then_some(Event::Briefed { parts, basis: None })
    }

    /// Takes in changed parts, and returns the message that tells of them.
    pub(crate) fn update(&mut self, parts: &[PromptPart]) -> String {
        self.told.retain(|old| parts.iter().all(|part| part.topic != old.topic));
        self.told.extend(parts.iter().filter(|part| !part.text.is_empty()).cloned());
        let words = |PromptPart { topic, text }: &PromptPart| match text.trim() {
            "" => format!("\nWhat you were told of {topic} no longer holds."),
            text => format!("\n{text}"),
        };
        format!("{NEWS}{}\n]", String::from_iter(parts.iter().map(words)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_told_once_and_leaves_the_system_prompt_alone() {
        let (basis, part) = (Digest::of("tools"), PromptPart::new);
        let mut briefing = Briefing::new(basis.clone(), &[part("files", "a.py"), part("git", "!")]);
        let now = vec![part("files", "a.py, b.py")];
        let Some(Event::Briefed { parts, basis: None }) =
            Briefing::event(Some(&briefing), basis.clone(), now.clone())
        else {
            panic!("the change was not told as one");
        };
        assert_eq!(
            briefing.update(&parts).strip_prefix(NEWS).unwrap(),
            "\na.py, b.py\nWhat you were told of git no longer holds.\n]"
        );
        assert_eq!(briefing.system(), "a.py!");
        assert_eq!(Briefing::event(Some(&briefing), basis, now.clone()), None);
        let anew = Briefing::event(Some(&briefing), Digest::of("other tools"), now);
        assert!(matches!(anew, Some(Event::Briefed { basis: Some(_), .. })));
    }
}
