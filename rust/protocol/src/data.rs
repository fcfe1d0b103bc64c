//! Controlled data as a researcher declares it, runs code on it and releases results.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::checks::{Checked, Correction, DeclaredOutput, Rule};
use crate::database::Dialect;
use crate::visibility::{HeldKind, Sees};
use crate::{ActionId, Diagnostic, Digest, JobName, SessionId};

/// Where an action finds each dataset, in a folder of its name.
pub const DATA_VARIABLE: &str = "HEARTWOOD_DATA";
/// Where a run on real data writes.
pub const OUTPUT_VARIABLE: &str = "HEARTWOOD_OUTPUT";
/// Where it writes the datasets that later runs are to find, each in a folder of its name.
pub const KEEP_VARIABLE: &str = "HEARTWOOD_KEEP";
/// The project's folder for released outputs.
pub const RELEASED_FOLDER: &str = "released";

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

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewDataset {
    pub name: String,
    /// A file or folder, inside the project or outside it; or `postgresql://…` or `bigquery://…`.
    /// Without it, the query's result of this name is profiled.
    #[serde(default)]
    pub path: String,
    /// A file or folder of your own to use as the stand-in. The model will see it.
    pub stand_in: Option<String>,
    /// Each is `COLUMN` or `FILE:COLUMN`, where the column may be `none`. Other tables get a guess.
    #[serde(default)]
    pub participants: Vec<String>,
    /// The files whose first row holds column names, whatever it looks like. `all` is every file.
    #[serde(default)]
    pub headings: Vec<String>,
    /// Files or folders of the dataset that are public, and that the model may read as they are.
    /// Without any, those that were confirmed before stay, if they are unchanged. `none` drops those.
    #[serde(default)]
    pub references: Vec<String>,
}

/// Held files of one kind in one folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct HeldGroup {
    /// `.` is the project's own.
    pub folder: String,
    pub kind: HeldKind,
    pub count: usize,
    /// Such as `8 tables in data/: person.csv, death.csv and 6 more`.
    pub description: String,
    /// What opening it opens: up to a thousand of its files, or a folder that holds more and nothing else.
    pub paths: Vec<String>,
    /// What keeping it declares. Only tables have stand-ins.
    pub datasets: Vec<NewDataset>,
    /// The researcher has said that it is to stay held.
    pub is_kept: bool,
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
    /// The request that this answers hid something which the model could have read.
    pub withdrew: bool,
    pub datasets: Vec<ListedDataset>,
    /// Null until a model is connected.
    pub route: Option<RouteStanding>,
    /// When an approved route's actions could first read the data.
    pub controlled_since: Option<String>,
    /// Why nothing can be sent to the connected model.
    pub problem: Option<Diagnostic>,
    /// What outputs are checked against.
    #[schema(value_type = String)]
    pub rule: Rule,
    /// The policy allows no other.
    pub is_rule_pinned: bool,
    /// Newest first.
    pub runs: Vec<Run>,
    /// The releases that have been deleted from the project, and can be put back.
    pub missing_releases: Vec<String>,
    /// The workspace's own database, if it has one that is not declared.
    pub offered_source: Option<NewDataset>,
}

impl Data {
    /// The next dataset that keeping the held files from the model would declare.
    pub fn next_to_declare(&self) -> Option<&NewDataset> {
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
    /// The files that the model reads as they are.
    pub references: Vec<String>,
    /// Those that have changed since they were confirmed, and are hidden again.
    pub changed_references: Vec<String>,
    /// The data has changed since its stand-in was made.
    pub is_out_of_date: bool,
    /// Null unless a run on the real data kept it.
    pub stage: Option<KeptStage>,
    /// Null unless it is a database. Its `references` are then tables.
    pub dialect: Option<Dialect>,
}

/// Where a kept dataset came from, and how it stands.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct KeptStage {
    pub command: String,
    /// The command is SQL.
    pub is_query: bool,
    /// The datasets that it was made from.
    pub inputs: Vec<String>,
    /// The code, files and datasets behind it that have changed since. With any, it is stale.
    pub changed: Vec<String>,
    /// False while its run is under way, and if that failed.
    pub has_real_files: bool,
    /// It has none, and the one that it replaced can be put back.
    pub has_earlier: bool,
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

/// A stand-in that waits for the researcher.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Draft {
    pub id: String,
    pub name: String,
    pub path: String,
    pub tables: Vec<DraftTable>,
    /// The files of a stand-in that the researcher supplied.
    pub own_files: Vec<String>,
    /// How many files are hidden with no stand-in.
    pub hidden_files: usize,
    /// The first of them, but for those of a series that has stand-ins.
    pub without_stand_in: Vec<String>,
    /// The files that the model will read as they are.
    pub references: Vec<String>,
    /// Others that are usually public. They stay hidden unless they are confirmed.
    pub suggested_references: Vec<String>,
    /// What the model will be told of how the stand-in differs.
    pub notes: Vec<String>,
    /// The first of the files whose identifiers the checks will not know.
    pub unindexed: Vec<String>,
    /// Declaring it would hide something that the model could have read.
    pub withdraws: bool,
    pub warnings: Vec<String>,
    /// How many have to share a level for it to be offered.
    pub shared_by: usize,
    /// Null unless it is a database. Its `references` are then tables, and its columns have no examples.
    #[serde(default)]
    pub dialect: Option<Dialect>,
}

/// For what was stored before a project had a rule.
pub fn least_shared() -> usize {
    Rule::default().least_shared()
}

impl Draft {
    pub fn columns(&self) -> impl Iterator<Item = (&DraftTable, &DraftColumn)> {
        self.tables.iter().flat_map(|table| table.columns.iter().map(move |column| (table, column)))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct DraftTable {
    /// Below the stand-in's folder.
    pub file: String,
    /// Its name in a workbook or a database.
    pub sheet: Option<String>,
    /// Of the stand-in's file, which is the one that is declared.
    pub sha256: Digest,
    /// The column that says whose row it is.
    pub participant: Option<String>,
    /// How many rows a participant has, in words.
    pub rows: String,
    /// Its first row may hold column names, and is not copied until the researcher says so.
    pub doubted_heading: Option<Vec<String>>,
    pub columns: Vec<DraftColumn>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct DraftColumn {
    pub name: String,
    pub kind: String,
    /// The name is not the real one.
    pub is_renamed: bool,
    /// Its first values in the stand-in.
    pub examples: Vec<String>,
    /// Every value of it in the stand-in that comes from the data.
    pub real: Vec<String>,
    /// The stand-in has what is offered, or some of it.
    pub is_kept: bool,
    /// Real values that are common enough to keep. They are used only if asked for.
    pub levels: Vec<String>,
    pub offer: Option<DictionaryEntry>,
    /// How it depends on other columns, in words.
    pub relation: Option<String>,
}

/// A column's entry in the data dictionary.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct DictionaryEntry {
    pub label: Option<String>,
    pub levels: Vec<DraftLevel>,
    /// Enough participants are at or beyond each end. That of a date is in years.
    pub range: Option<[f64; 2]>,
    pub missing_percent: Option<u8>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct DraftLevel {
    pub value: String,
    pub label: Option<String>,
    /// Rounded, and 0 for under 1.
    pub percent: u8,
    pub is_kept: bool,
}

/// What a table is called, which is `FILE` in every choice about it.
pub fn table_title(file: &str, sheet: Option<&str>) -> String {
    sheet.map_or_else(|| file.to_owned(), |sheet| format!("{file}[{sheet}]"))
}

impl DraftTable {
    pub fn title(&self) -> String {
        table_title(&self.file, self.sheet.as_deref())
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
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
    /// How many files were not kept.
    pub left_out: usize,
    /// The first of them.
    #[serde(default)]
    pub left_out_files: Vec<LeftOut>,
    pub released: Vec<Released>,
    /// What the agent said that it would write.
    #[serde(default)]
    pub declared: Vec<DeclaredOutput>,
    /// Null unless the agent proposed it.
    #[serde(default)]
    pub proposed: Option<Proposer>,
    /// Null unless it is a job.
    #[serde(default)]
    pub job: Option<JobName>,
    /// How its rehearsal on the stand-in ended, in words. Null if it had none.
    #[serde(default)]
    pub rehearsal: Option<String>,
    /// The datasets that its rehearsal kept, and that it is to fill.
    #[serde(default)]
    pub keeps: Vec<String>,
    /// What to know before trusting its outputs.
    #[serde(default)]
    pub cautions: Vec<String>,
    /// The database that it asked, if it is a query. Its command is then SQL.
    #[serde(default)]
    pub source: Option<String>,
}

/// The action that a run is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Proposer {
    pub session_id: SessionId,
    pub action: ActionId,
}

/// How an output stands to the one of its name that the rehearsal made. Sameness proves nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Rehearsed {
    Same,
    Different,
    /// The rehearsal made none of this name.
    Absent,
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
    /// What stood there before. It is kept, and `why` says where.
    #[serde(default)]
    pub replaced: Option<Digest>,
    /// It is too large for the model to read.
    #[serde(default)]
    pub is_too_large: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LeftOut {
    pub name: String,
    pub why: String,
}

/// Another file that has stood at a release's path.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReleaseVersion {
    pub sha256: Digest,
    /// Null for one that was found there, as one that you had edited would be.
    pub released_at: Option<String>,
    /// Where its copy is, in the project.
    pub kept_at: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RunReview {
    pub run: Run,
    #[schema(value_type = String)]
    pub rule: Rule,
    /// The policy allows no other.
    pub is_rule_pinned: bool,
    /// The policy asks for one before anything is released.
    pub needs_second_check: bool,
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
    pub declared: Option<DeclaredOutput>,
    pub corrections: Vec<Correction>,
    /// A copy that is clear.
    pub suppressed: Option<Output>,
    /// Left out if the run had no rehearsal that passed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rehearsed: Option<Rehearsed>,
}
