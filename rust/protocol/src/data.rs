//! Controlled data as a researcher declares it, runs code on it and releases results.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::visibility::{HeldGroup, HeldKind, Sees};
use crate::{Code, Diagnostic, Digest};

/// Where an action finds each dataset, in a folder of its name.
pub const DATA_VARIABLE: &str = "HEARTWOOD_DATA";
/// Where a run on real data writes.
pub const OUTPUT_VARIABLE: &str = "HEARTWOOD_OUTPUT";
/// The project's folder for released outputs.
pub const RELEASED_FOLDER: &str = "released";

/// All that a model learns of a run on real data, whatever became of it.
pub const QUARANTINED: &str = "The run is over. What it printed and wrote, and whether it worked, is \
    in quarantine, which only the researcher sees. They review it under Data, or with `heartwood data \
    release`. Nothing more is known until they say what they released.";

/// What a route's actions find where the controlled data is. Ordered from the least.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum DataAccess {
    /// None is declared.
    #[default]
    None,
    StandIn,
    Real,
}

impl DataAccess {
    pub fn words(self) -> &'static str {
        match self {
            Self::None => "none declared",
            Self::StandIn => "hidden",
            Self::Real => "readable",
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", deny_unknown_fields)]
pub enum DataOrder {
    List,
    /// Reads the data, and declares nothing yet.
    Inspect {
        wanted: WantedData,
    },
    /// Makes the draft's stand-in again, with these columns' levels.
    Revise {
        draft: String,
        keep_levels: Vec<String>,
    },
    /// Without `keep_levels`, the stand-in is the very one that was last shown.
    Add {
        draft: String,
        keep_levels: Option<Vec<String>>,
    },
    Remove {
        name: String,
    },
    Open {
        paths: Vec<String>,
    },
    Close {
        paths: Vec<String>,
    },
    /// Notes that a group of held files is to stay held, so that nobody is asked again.
    Keep {
        folder: String,
        of: HeldKind,
    },
    /// `route` is as [`RouteStanding`] showed it.
    ApproveRoute {
        route: String,
    },
    RevokeRoute,
    /// Makes the project controlled, if its route is approved and it has data.
    Seal,
    Run {
        command: Vec<String>,
        skills: Vec<String>,
        timeout: Option<u64>,
    },
    StopRun,
    /// Without `run`, the latest.
    Review {
        run: Option<String>,
        rule: Rule,
    },
    Release {
        run: String,
        sha256: Digest,
        rule: Rule,
    },
    Discard {
        run: String,
    },
    /// The start of an output or of its suppressed copy.
    Show {
        run: String,
        sha256: Digest,
        rule: Rule,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DataAnswer {
    Data(Data),
    Draft(Draft),
    Printed { is_error: bool, base64: String },
    Run(Run),
    Review(RunReview),
    Released(Released),
    Content { base64: String, is_whole: bool },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct WantedData {
    pub name: String,
    /// A file or folder, inside the project or outside it.
    pub path: String,
    /// A file or folder of your own to use as the stand-in. The model will see it.
    pub stand_in: Option<String>,
    /// Each is `COLUMN` or `FILE:COLUMN`, where the column may be `none`. Other tables get a guess.
    #[serde(default)]
    pub participants: Vec<String>,
    /// The files whose first row holds column names, whatever it looks like. `all` is every file.
    #[serde(default)]
    pub headings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Data {
    pub sees: Sees,
    /// The first ten thousand held files. A tool's history, such as `.git`, is one path.
    pub held: Vec<String>,
    /// The same by folder and kind, without histories, caches and notebooks.
    pub held_groups: Vec<HeldGroup>,
    /// `.` is the whole project.
    pub open: Vec<String>,
    pub closed: Vec<String>,
    /// The policy allows opening.
    pub may_open: bool,
    /// The order that this answers hid something which the model could have read.
    pub withdrew: bool,
    pub datasets: Vec<ListedDataset>,
    /// Null until a model is connected.
    pub route: Option<RouteStanding>,
    /// When an approved route's actions could first read the data.
    pub controlled_since: Option<String>,
    /// Why nothing can be sent to the connected model.
    pub problem: Option<Diagnostic>,
    /// Newest first.
    pub runs: Vec<Run>,
}

impl Data {
    /// The next dataset that keeping the held files from the model would declare.
    pub fn next_to_declare(&self) -> Option<&WantedData> {
        self.unanswered().flat_map(|group| &group.datasets).next()
    }
    /// The groups that the researcher has yet to be asked about.
    pub fn unanswered(&self) -> impl Iterator<Item = &HeldGroup> {
        self.held_groups.iter().filter(|group| !group.is_kept)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ListedDataset {
    pub name: String,
    pub path: String,
    /// The first of the stand-in's files, below `$HEARTWOOD_DATA/NAME`.
    pub files: Vec<String>,
    pub has_own_stand_in: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RouteStanding {
    /// The model and where it runs.
    pub route: String,
    pub is_approved: bool,
    /// The deployment's policy lists it for controlled data.
    pub is_listed: bool,
    pub may_be_approved: bool,
}

impl RouteStanding {
    pub const ONE_WAY: &str = "This cannot be taken back. Once the model can read the real data, any \
        file or conversation here may hold it, so the whole project is controlled from then on: other \
        models and all network access are refused. Approve a model only if your data use agreement \
        allows it.";
}

/// A stand-in that waits for the researcher.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Draft {
    pub id: String,
    pub name: String,
    pub path: String,
    pub tables: Vec<DraftTable>,
    /// The files of a stand-in that the researcher supplied.
    pub own_files: Vec<String>,
    /// How many files are hidden with no stand-in.
    pub hidden_files: usize,
    /// The first of the files whose identifiers the checks will not know.
    pub unindexed: Vec<String>,
    /// Declaring it would hide something that the model could have read.
    pub withdraws: bool,
    pub warnings: Vec<String>,
}

impl Draft {
    pub fn columns(&self) -> impl Iterator<Item = (&DraftTable, &DraftColumn)> {
        self.tables.iter().flat_map(|table| table.columns.iter().map(move |column| (table, column)))
    }

    /// All that the researcher should know before accepting it.
    pub fn cautions(&self) -> Vec<String> {
        let named = &self.unindexed[..self.unindexed.len().min(10)];
        let more = if named.len() < self.unindexed.len() { ", and others" } else { "" };
        let notes = [
            (self.hidden_files > 0).then(|| format!("Files that are hidden with no stand-in: {}.", self.hidden_files)),
            (!named.is_empty()).then(|| format!("No participant identifiers are known for {}{more}, so outputs are not checked for theirs.", named.join(", "))),
            self.withdraws.then(|| "The model could have read some of this, so afterwards it is sent nothing from before, and earlier changes can no longer be undone.".to_owned()),
        ];
        self.warnings.iter().cloned().chain(notes.into_iter().flatten()).collect()
    }
    pub const LEGEND: &str = "What is marked real comes from your data, and so do the names of files and \
        columns unless they are marked invented. All other values are invented, as is the number of rows.";
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct DraftTable {
    /// Below the stand-in's folder.
    pub file: String,
    /// Of the stand-in's file, which is the one that is declared.
    pub sha256: Digest,
    /// The column that says whose row it is.
    pub participant: Option<String>,
    /// Its first row may hold column names, and is not copied until the researcher says so.
    pub doubted_heading: Option<Vec<String>>,
    pub columns: Vec<DraftColumn>,
}

impl DraftTable {
    /// What a level has to be shared by.
    pub fn sharers(&self) -> &'static str {
        if self.participant.is_some() { "21 or more participants" } else { "21 or more rows" }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct DraftColumn {
    pub name: String,
    pub kind: String,
    /// The name is not the real one.
    pub is_renamed: bool,
    /// Its first values in the stand-in.
    pub examples: Vec<String>,
    /// Every value of it in the stand-in that comes from the data.
    pub real: Vec<String>,
    /// The stand-in has its `levels`.
    pub is_kept: bool,
    /// Real values that are common enough to keep. They are used only if asked for.
    pub levels: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Run {
    pub id: String,
    pub command: String,
    pub started_at: String,
    pub by_agent: bool,
    /// In words. Null while it runs.
    pub ending: Option<String>,
    /// Null unless it exited, or was ended by a signal.
    pub status: Option<i32>,
    pub outputs: Vec<Output>,
    /// How many files were not kept, for being too many or too large.
    pub left_out: usize,
    pub released: Vec<Released>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Output {
    pub name: String,
    pub bytes: u64,
    pub sha256: Digest,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Released {
    pub sha256: Digest,
    /// In the project.
    pub path: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RunReview {
    pub run: Run,
    #[schema(value_type = String)]
    pub rule: Rule,
    /// The folder in quarantine that holds the outputs.
    pub folder: String,
    pub outputs: Vec<OutputReview>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct OutputReview {
    #[serde(flatten)]
    pub output: Output,
    #[serde(flatten)]
    pub checked: Checked,
    /// A copy in which the checks find nothing.
    pub suppressed: Option<Output>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Checked {
    /// The first 200.
    pub findings: Vec<Concern>,
    /// What the checks could not look at.
    pub notes: Vec<String>,
}

impl Checked {
    pub const LIMITS: &str = "The checks only advise. They can miss what identifies someone, and they \
        do not compare one output with another. You decide what is safe to share.";
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Concern {
    pub kind: ConcernKind,
    pub message: String,
    /// For a file that is one table: the row below the headings and the column, both from 1.
    pub row: Option<usize>,
    pub column: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ConcernKind {
    SmallCount,
    Derivable,
    NotRounded,
    Identifier,
    RowLevel,
    /// The format cannot be read.
    Unchecked,
}

/// Which counts may be shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Rule {
    #[default]
    AllOfUs,
    Cms,
    OpenSafely,
    Acro,
    /// The least count that may be shown, besides zero.
    Threshold(u32),
}

impl Rule {
    pub const NAMED: [Self; 4] = [Self::AllOfUs, Self::Cms, Self::OpenSafely, Self::Acro];

    /// The counts that may not be shown.
    pub fn small(self) -> std::ops::RangeInclusive<u64> {
        match self {
            Self::AllOfUs => 1..=20,
            Self::Cms => 1..=10,
            Self::OpenSafely => 1..=7,
            Self::Acro => 0..=9,
            Self::Threshold(least) => 1..=u64::from(least).saturating_sub(1),
        }
    }

    /// What every count has to be a multiple of.
    pub fn rounding(self) -> Option<u64> {
        (self == Self::OpenSafely).then_some(5)
    }

    pub fn describe(self) -> String {
        let rounding = self.rounding().map(|to| format!(", and the rest rounded to {to}"));
        let (least, most) = self.small().into_inner();
        format!("no count from {least} to {most}{}", rounding.unwrap_or_default())
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AllOfUs => f.write_str("all-of-us"),
            Self::Cms => f.write_str("cms"),
            Self::OpenSafely => f.write_str("opensafely"),
            Self::Acro => f.write_str("acro"),
            Self::Threshold(least) => write!(f, "{least}"),
        }
    }
}

impl FromStr for Rule {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        let plain = |name: &str| name.to_lowercase().replace([' ', '-', '_', ':', '='], "");
        let named = Self::NAMED.into_iter().find(|rule| plain(&rule.to_string()) == plain(text));
        let number = text.trim().trim_start_matches("threshold").trim_start_matches([':', '=']);
        let threshold = number.parse().ok().filter(|least| *least >= 2).map(Self::Threshold);
        named.or(threshold).ok_or_else(|| {
            Code::BadInput.says(
                format!("`{text:.40}` is not a rule"),
                "choose all-of-us, cms, opensafely or acro, or give the least count that may be shown, from 2",
            )
        })
    }
}

impl TryFrom<String> for Rule {
    type Error = Diagnostic;

    fn try_from(text: String) -> Result<Self, Diagnostic> {
        text.parse()
    }
}

impl From<Rule> for String {
    fn from(rule: Rule) -> Self {
        rule.to_string()
    }
}
