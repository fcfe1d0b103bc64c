//! Checks on an output before it is shared. It is clear only if every number in it is accounted for.
//!
//! Each format is [`read`] into a [`table`], whose cells get [`roles`] from their headings. The
//! [`rules`] then look for what may not be shown, [`mentions`] for the data's own values, and
//! [`earlier`] for differences from what has been released.

mod cell;
mod earlier;
mod meaning;
mod mentions;
mod read;
mod relay;
mod report;
mod roles;
mod rules;
mod suppress;
mod table;

use std::collections::BTreeSet;
use std::io::Read;
use std::sync::{Mutex, OnceLock, PoisonError};

use heartwood_project::Project;
use heartwood_project::private::storage;
use heartwood_protocol::checks::{
    Checked, Concern, ConcernKind, Correction, DeclaredOutput, Mark, Rule, Verdict,
};
use heartwood_protocol::{Result, is_in};

pub(crate) use self::earlier::{Earlier, Fact};
use self::read::Part;
use self::relay::Relay;
use self::report::Report;
use self::roles::{Reading, Role};
use self::rules::{Examination, Variables};
pub use self::suppress::suppression_main;
use self::table::Table;
use crate::values::{Index, Search, with_real_values};

/// Surnames too, but an analysis prints them whoever is in it.
const ORDINARY: &str = "call fisher wald pearson spearman kendall welch student kaplan meier wilcoxon mann \
    whitney kruskal wallis watson bera tukey bonferroni holm breslow efron nelson aalen poisson gamma yates \
    newton raphson schoenfeld shapiro wilk levene bartlett huber gray fine long short large small good best \
    major minor medium early late more less link main free done sample list note notes with from that this \
    were have each none null true data file stop then they their there which";

const MOST_ROUNDS: usize = 3;

pub struct Checker<'a> {
    project: Option<&'a Project>,
    rule: Rule,
    variables: Variables,
    /// What is not known of the datasets' identifiers.
    gaps: Vec<String>,
    /// By the datasets' names. Opening them can mean waiting for them to be built.
    indexes: OnceLock<Result<Vec<(String, Index)>>>,
    totals: OnceLock<Result<Vec<u64>>>,
}

/// What has been said of an output, apart from what it says itself.
#[derive(Clone, Copy, Default, serde::Serialize)]
pub(crate) struct Context<'a> {
    pub declared: Option<&'a DeclaredOutput>,
    pub corrections: &'a [Correction],
    pub wants_copy: bool,
    /// Those that a reader may know from elsewhere, for a copy to hold against.
    pub totals: &'a [u64],
    /// How many times cells have been hidden in it.
    pub round: usize,
}

pub(crate) struct Examined {
    pub checked: Checked,
    pub facts: Vec<Fact>,
    /// Suppressed, if it is one delimited table and hiding cells makes it clear. With its own facts.
    pub copy: Option<(Vec<u8>, Vec<Fact>)>,
}

/// What the parts of a file have shown so far.
struct Gathered<'a> {
    search: Search<'a>,
    report: Report,
    facts: Vec<Fact>,
}

impl Gathered<'_> {
    fn table(&mut self, examined: &Examination, number: usize) {
        self.report.table(examined, number);
        mentions::in_table(&mut self.search, examined);
        earlier::gather(examined, &mut self.facts);
    }
}

impl<'a> Checker<'a> {
    pub fn new(project: Option<&'a Project>, rule: Rule) -> Result<Self> {
        let mut checker = Self {
            project,
            rule,
            variables: Variables::default(),
            gaps: Vec::new(),
            indexes: OnceLock::new(),
            totals: OnceLock::new(),
        };
        for dataset in
            project.map(Project::register).transpose()?.into_iter().flat_map(|it| it.datasets)
        {
            checker.gaps.extend((dataset.unindexed > 0).then(|| {
                format!("The identifiers in {} of the files of `{}` are not known, and were not looked for.", dataset.unindexed, dataset.name)
            }));
            checker.variables.0.extend(dataset.tables.into_iter().flatten());
        }
        Ok(checker)
    }

    pub fn check(&self, name: &str, mut content: impl Read) -> Result<Checked> {
        let Examined { mut checked, facts, .. } =
            self.examine(name, &mut content, Context::default())?;
        if self.indexes()?.is_empty() {
            checked.notes.push(
                "No data is declared here, so its identifiers and values were not looked for."
                    .to_owned(),
            );
        }
        self.earlier()?.compare(None, &facts, self.rule, &mut checked);
        Ok(checked)
    }

    pub(crate) fn earlier(&self) -> Result<Earlier> {
        self.project.map_or(Ok(Earlier::default()), |project| Earlier::of(project, self.rule))
    }

    fn indexes(&self) -> Result<&[(String, Index)]> {
        let open = |project: &Project| {
            with_real_values(project)?
                .into_iter()
                .map(|it| Index::of(project, &it).map(|index| (it.name, index)))
                .collect()
        };
        let indexes = self.indexes.get_or_init(|| self.project.map_or(Ok(Vec::new()), open));
        indexes.as_deref().map_err(Clone::clone)
    }

    /// All but the comparison with earlier releases, which changes with each of those.
    pub(crate) fn examine(
        &self,
        name: &str,
        content: &mut dyn Read,
        context: Context,
    ) -> Result<Examined> {
        let is_ordinary = |word: &str| {
            let word = word.to_lowercase();
            meaning::is_known(&word) || is_in(ORDINARY, &word) || self.variables.0.contains(&word)
        };
        let mut search = Search::new(self.indexes()?, *self.rule.small().end(), &is_ordinary);
        let own_name = name.rsplit('/').next().unwrap_or(name);
        mentions::in_text(&mut search, "its name", 1, own_name, true);
        let gathered =
            Mutex::new(Gathered { search, report: Report::default(), facts: Vec::new() });
        let gather = || gathered.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut copy, mut tables) = (None, 0);
        std::thread::scope(|scope| {
            let mut relay = Relay::new(scope);
            read::read(name, content, &mut |part| {
                if !matches!(part, Part::Rows(_)) {
                    relay.catch_up();
                }
                match part {
                    Part::Words { place, first_line, text, has_own_numbers } => mentions::in_text(
                        &mut gather().search,
                        place,
                        first_line,
                        text,
                        has_own_numbers,
                    ),
                    Part::Doubt(what) => gather().report.doubt(what),
                    Part::Unread(why) => gather().report.find(ConcernKind::Unchecked, why),
                    Part::Table(table, separator) => {
                        tables += 1;
                        let mut examined = self.table(table, tables, context);
                        gather().table(&examined, tables);
                        let is_wanted =
                            context.wants_copy && (context.round > 0 || !examined.flags.is_empty());
                        copy = separator.filter(|_| is_wanted).and_then(|it| {
                            let copy = suppress::copy(&mut examined, it, context.totals)?;
                            Some((copy, earlier::telling_sums(&examined)))
                        });
                    }
                    Part::Rows(rows) => {
                        tables += usize::from(rows.rows_before == Some(0));
                        relay.start(move |turn| {
                            let examined = self.table(&rows, tables, context);
                            turn.wait();
                            gather().table(&examined, tables);
                        });
                    }
                }
            })
        });
        let Gathered { mut search, report, facts } =
            gathered.into_inner().unwrap_or_else(PoisonError::into_inner);
        let folder = self.project.map(Project::data_folder).unwrap_or_default();
        let found = search.finish().map_err(storage("read the index in", &folder))?;
        let mut checked = report.finish();
        checked
            .findings
            .splice(..0, found.into_iter().take(report::MAX_LISTED).map(mentions::concern));
        for Concern { row, column, .. } in &checked.findings {
            let cell = row.zip(*column).zip(checked.tables.first_mut()).and_then(
                |((row, column), table)| {
                    table.rows.get_mut(row.checked_sub(1)?)?.get_mut(column - 1)
                },
            );
            cell.into_iter().for_each(|cell| cell.mark = Some(Mark::Finding));
        }
        checked.notes.extend(self.gaps.iter().cloned());
        for (dataset, _) in self.indexes()?.iter().filter(|(_, index)| !index.is_whole) {
            checked.unexamined.push(format!("not all of the dataset `{dataset}` could be read, so some of its values were not looked for"));
        }
        checked.verdict = report::verdict(&checked);

        let copy = match copy.filter(|_| checked.verdict == Verdict::Findings || context.round > 0)
        {
            Some((copy, sums)) => {
                let copy = self.mended(name, copy, context)?;
                copy.map(|(copy, facts)| (copy, [facts, sums].concat()))
            }
            None => None,
        };
        Ok(Examined { checked, facts, copy })
    }

    /// A copy is read as any other output is, and what that finds in it is hidden in turn.
    fn mended(
        &self,
        name: &str,
        copy: Vec<u8>,
        context: Context,
    ) -> Result<Option<(Vec<u8>, Vec<Fact>)>> {
        let context = Context {
            round: context.round + 1,
            wants_copy: context.round < MOST_ROUNDS,
            ..context
        };
        let again = self.examine(name, &mut &copy[..], context)?;
        Ok(if again.checked.verdict == Verdict::Clear {
            Some((copy, again.facts))
        } else {
            again.copy
        })
    }

    /// The sizes of the datasets' tables, and the counts that have been released.
    pub(crate) fn totals(&self) -> Result<&[u64]> {
        let totals = self.totals.get_or_init(|| {
            let own = self.indexes()?.iter().flat_map(|(_, index)| index.totals.iter().copied());
            Ok(Vec::from_iter(BTreeSet::from_iter(own.chain(self.earlier()?.totals()))))
        });
        totals.as_deref().map_err(Clone::clone)
    }

    /// The researcher's word on a cell stands. The agent's can explain a number, and takes no finding away.
    fn table<'t>(&self, table: &'t Table, number: usize, context: Context) -> Examination<'t> {
        let corrected = || {
            let mut reading = Reading::of(table);
            context
                .corrections
                .iter()
                .filter(|it| it.table == number)
                .for_each(|it| reading.correct(it));
            reading
        };
        let plain = Examination::of(corrected(), self.rule, &self.variables);
        let Some(declared) =
            context.declared.filter(|it| !it.columns.is_empty() && !plain.is_row_level)
        else {
            return plain;
        };
        let (mut reading, mut doubted) = (corrected(), Vec::new());
        for column in 0..table.width {
            let is_it = |name: &&String| {
                crate::names::words(name) == crate::names::words(&reading.headings[column])
            };
            let Some(role) =
                declared.columns.keys().find(is_it).map(|name| Role::from(declared.columns[name]))
            else {
                continue;
            };
            if role == Role::Unknown {
                doubted.extend(reading.down(column).next().filter(|_| {
                    !context
                        .corrections
                        .iter()
                        .any(|it| it.table == number && it.column == column + 1)
                }));
                continue;
            }
            for place in reading.down(column).filter(|it| {
                plain.reading.cell(*it).lead().is_some() || !plain.reading.role(*it).is_understood()
            }) {
                if !plain.reading.role(place).is_understood()
                    || role == Role::Count
                        && reading.cell(place).lead().is_some_and(|it| it.is_whole())
                {
                    reading.set_role(place, role);
                }
            }
        }
        let mut explained = Examination::of(reading, self.rule, &self.variables);
        for place in doubted {
            explained.doubt(place, "may tell of one participant: nothing counts the distinct participants behind its column");
        }
        let known = std::collections::HashSet::<_>::from_iter(
            explained.flags.iter().map(|it| (it.kind, it.place)),
        );
        explained.flags.extend(
            plain
                .flags
                .into_iter()
                .filter(|it| it.kind.is_some() && !known.contains(&(it.kind, it.place))),
        );
        explained
    }
}

#[cfg(test)]
mod tests;
