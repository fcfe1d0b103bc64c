//! What the model can see, in the words that every interface uses for it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// How a project is set up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Guarding {
    Guarded,
    Open,
}

impl Guarding {
    pub const ALL: [Self; 2] = [Self::Guarded, Self::Open];

    pub fn name(self) -> &'static str {
        match self {
            Self::Guarded => "guarded",
            Self::Open => "open",
        }
    }
}

/// All that decides it.
#[derive(Clone, Debug, Default)]
pub struct SeesInputs {
    /// The researcher has opened the whole project.
    pub is_open: bool,
    /// How many other files and folders they have opened, and how many they have closed.
    pub opened: usize,
    pub closed: usize,
    pub datasets: Vec<String>,
    /// How many of their files are confirmed as public.
    pub references: usize,
    /// The connected model is approved for the real data.
    pub is_approved: bool,
    /// An approved model has been able to read it.
    pub is_sealed: bool,
    /// The self-test has proved the sandbox.
    pub is_confined: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Sees {
    pub state: SeesState,
    /// A few words that follow "The model sees".
    pub headline: String,
    pub sentence: String,
    /// A word or two that follow "Real data", where there is any to speak of.
    pub real_data: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SeesState {
    Guarded,
    /// Guarded, but for what the researcher has opened.
    PartlyOpen,
    Open,
    /// There is no proven sandbox.
    Unprotected,
    Approved,
    /// An approved model could read the real data, and the connected one is refused.
    Exposed,
}

impl SeesInputs {
    pub fn sees(&self) -> Sees {
        let (state, headline, sentence) = match *self {
            Self { is_approved: true, .. } => (
                SeesState::Approved,
                "every file",
                "The model is approved, and can read every file here, the real data included.".to_owned(),
            ),
            Self { is_sealed: true, .. } => (
                SeesState::Exposed,
                "nothing more",
                "An approved model has been able to read the real data, and that cannot be taken back. \
                 The connected model is not approved, so it is sent nothing.".to_owned(),
            ),
            Self { is_confined: false, .. } => (
                SeesState::Unprotected,
                "whatever an action reads",
                "No sandbox is proven here, so an action can show the model any file that you can read. \
                 The model is refused while the project has held files or controlled data.".to_owned(),
            ),
            Self { is_open: true, closed, .. } => {
                let but = match closed {
                    0 => String::new(),
                    count => format!(", but for {} that you closed", places(count)),
                };
                let is_whole = closed == 0 && self.datasets.is_empty();
                (
                    SeesState::Open,
                    if is_whole { "every file" } else { "all but what you hid" },
                    format!("The project is open: the model can read every file in \
                         it{but}.{}", self.stand_ins(" But of")),
                )
            }
            Self { opened, .. } => {
                let (state, headline, also) = match opened {
                    0 if self.references > 0 => (SeesState::Guarded, "only reference files", String::new()),
                    0 => (SeesState::Guarded, "no data files", String::new()),
                    count => (SeesState::PartlyOpen, "the files that you opened", format!(", and {} that you opened", places(count))),
                };
                let stand_ins = self.stand_ins(" Of");
                (state, headline, format!(
                    "The model can read code, notes, what its own actions made and what you release{also}. \
                     Every other file is held from it.{stand_ins}"
                ))
            }
        };
        let real_data = match state {
            SeesState::Approved => Some("readable"),
            SeesState::Exposed => Some("has been readable"),
            SeesState::Unprotected => None,
            _ => self.datasets.first().map(|_| "hidden"),
        };
        Sees {
            state,
            headline: headline.to_owned(),
            sentence,
            real_data: real_data.map(str::to_owned),
        }
    }

    fn stand_ins(&self, start: &str) -> String {
        let public = match self.references {
            0 => String::new(),
            1 => ", and the reference file that you confirmed".to_owned(),
            count => format!(", and the {count} reference files that you confirmed"),
        };
        match &self.datasets[..] {
            [] => String::new(),
            [name] => format!("{start} the dataset “{name}” it gets only a stand-in{public}."),
            names => {
                format!(
                    "{start} the datasets “{}” it gets only stand-ins{public}.",
                    names.join("”, “")
                )
            }
        }
    }
}

fn places(count: usize) -> String {
    if count == 1 {
        "the file or folder".to_owned()
    } else {
        format!("the {count} files or folders")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum HeldKind {
    Tables,
    Pictures,
    Other,
}

impl HeldKind {
    pub fn counted(self, count: usize) -> String {
        let noun = match self {
            Self::Tables => "table",
            Self::Pictures => "picture",
            Self::Other => "other file",
        };
        format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_called_held_or_a_stand_in_unless_it_is() {
        for bits in 0..128 {
            let is = |bit: u32| bits >> bit & 1 == 1;
            let now = SeesInputs {
                is_open: is(0),
                opened: usize::from(is(1)),
                closed: usize::from(is(2)),
                datasets: Vec::from_iter(is(3).then(|| "cohort".to_owned())),
                references: 0,
                is_approved: is(4),
                is_sealed: is(5),
                is_confined: is(6),
            };
            let Sees { state, sentence, real_data, .. } = now.sees();
            let is_enforced = now.is_confined && !now.is_approved && !now.is_sealed;
            assert_eq!(sentence.contains("is held"), is_enforced && !now.is_open, "{now:?}");
            assert_eq!(sentence.contains("stand-in"), is_enforced && is(3), "{now:?}");
            assert_eq!(real_data.as_deref() == Some("hidden"), is_enforced && is(3), "{now:?}");
            assert_eq!(
                state == SeesState::Guarded,
                is_enforced && !now.is_open && !is(1),
                "{now:?}"
            );
        }
    }
}
