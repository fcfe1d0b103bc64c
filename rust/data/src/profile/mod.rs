//! One pass over a dataset's files: their tables, and the index of their identifiers.

mod file_names;
mod table;

use std::collections::HashMap;
use std::path::Path;

use heartwood_project::private::storage;
use heartwood_protocol::data::NewDataset;
use heartwood_protocol::{Code, Result};

pub(crate) use self::table::{OpenedTable, Table};
use crate::columns::keys::{Chosen, Joins, long_number};
use crate::formats::{self, Format, Pass};
use crate::identifiers::{self, Index};
use crate::sources::files::Member;

const MAX_TABLES: usize = 2000;

#[derive(Default)]
pub(crate) struct Profile {
    pub tables: Vec<Table>,
    /// What the researcher should know about the stand-in.
    pub warnings: Vec<String>,
    /// The files whose identifiers are not known.
    pub unindexed: Vec<String>,
}

/// A table's real name, and that of its stand-in if it gets one.
struct Named<'a>(&'a Member, &'static dyn Format, Option<String>);

impl Named<'_> {
    fn is_called(&self, name: &str) -> bool {
        let is_it = |own: &str| own.eq_ignore_ascii_case(name);
        self.0.name.to_str().is_some_and(is_it) || self.2.as_deref().is_some_and(is_it)
    }

    fn begin(&self, wanted: &NewDataset) -> std::io::Result<OpenedTable> {
        let is_headed = wanted.headings.iter().any(|file| file == "all" || self.is_called(file));
        OpenedTable::new(&self.0.path, self.1, is_headed)
    }

    /// What `choice` says of this table, if anything.
    fn chosen(&self, choice: &str, columns: &[String]) -> Option<Chosen> {
        let own = choice.match_indices(':').find(|(at, _)| self.is_called(&choice[..*at]));
        let column = own.map_or(choice, |(at, _)| &choice[at + 1..]).trim();
        match columns.iter().position(|name| name.trim().eq_ignore_ascii_case(column)) {
            Some(at) if !column.is_empty() => Some(Chosen::Column(at)),
            _ => column.eq_ignore_ascii_case("none").then_some(Chosen::NoColumn),
        }
    }
}

pub(crate) fn profile(
    members: &[Member],
    wanted: &NewDataset,
    home: &Path,
    shared_by: usize,
    is_cancelled: &dyn Fn() -> bool,
) -> Result<Profile> {
    let kind = |member: &Member| formats::of(member.name.to_str()?);
    let (typed, others): (Vec<_>, Vec<_>) =
        members.iter().partition(|member| kind(member).is_some());
    let shown =
        file_names::disguise(&Vec::from_iter(typed.iter().map(|member| member.name.as_path())));
    let named = typed
        .into_iter()
        .zip(shown)
        .filter_map(|(member, shown)| Some(Named(member, kind(member)?, shown)));
    let mut named: Vec<_> = named.collect();
    let (joins, alike) = first_look(&named, wanted)?;
    alike.iter().for_each(|tables| hide_people(&mut named, tables));

    let index = home.join(identifiers::FILE);
    let identifiers = Index::create(&index).map_err(storage("write", &index))?;
    let mut pass = Pass { identifiers, shared_by, is_cancelled };
    let is_note =
        |member: &Member| member.name.ends_with(".gitkeep") || member.name.ends_with(".gitignore");
    let unindexed = others
        .iter()
        .filter(|member| !is_note(member))
        .map(|member| member.name.display().to_string())
        .collect();
    let mut profile = Profile { warnings: about_names(&named), unindexed, ..Profile::default() };
    // One with no stand-in is still read, for its identifiers.
    for (at, each @ Named(member, _, file)) in named.iter().enumerate() {
        let (name, mut warning, mut chosen) = (member.name.display(), None, Chosen::Nothing);
        let mut lists_codes = false;
        let read = each.begin(wanted).and_then(|begun| {
            let mut choices = wanted.participants.iter().rev();
            chosen = choices
                .find_map(|choice| each.chosen(choice, &begun.first_rows().names))
                .unwrap_or_default();
            lists_codes = crate::names::list_codes(&begun.first_rows().names);
            warning = begun.warning().map(|warning| format!("{name} {warning}."));
            begun.profile(file.clone().unwrap_or_default(), &joins, chosen, &mut pass)
        });
        let is_indexed = match read {
            Err(_) if is_cancelled() => {
                return Err(
                    Code::Interrupted.says("the data was not read to its end", "add it again")
                );
            }
            Err(error) => {
                warning = Some(format!("{name} is hidden with no stand-in: {error}."));
                false
            }
            Ok((mut table, is_indexed)) => {
                // Each may be one person's, however many rows it has.
                if alike.iter().any(|tables| tables.contains(&at)) {
                    table.columns.iter_mut().for_each(|column| column.levels.clear());
                }
                profile.tables.extend(file.is_some().then_some(table));
                is_indexed || lists_codes || matches!(chosen, Chosen::NoColumn)
            }
        };
        profile.warnings.extend(warning.filter(|_| file.is_some()));
        profile.unindexed.extend((!is_indexed).then(|| name.to_string()));
    }
    pass.identifiers.finish().map_err(storage("write", &index))?;
    table::align_keys(&mut profile.tables);
    Ok(profile)
}

/// Refuses what would be refused after the long read. Learns how the tables join, and which have the
/// same columns as others and no key.
fn first_look(named: &[Named], wanted: &NewDataset) -> Result<(Joins, Vec<Vec<usize>>)> {
    let shown = || named.iter().enumerate().filter(|(_, each)| each.2.is_some());
    if shown().count() > MAX_TABLES {
        return Err(Code::BadDataset.says(
            "it has over 2,000 different tables",
            "declare the part that this project needs",
        ));
    }
    let is_unknown =
        |file: &&String| *file != "all" && !named.iter().any(|each| each.is_called(file));
    if let Some(file) = wanted.headings.iter().find(is_unknown) {
        return Err(Code::BadDataset.says(
            format!("the data has no table `{file:.100}`"),
            "name a file as the stand-in's preview does",
        ));
    }
    let (mut joins, mut unused) = (Joins::default(), Vec::from_iter(&wanted.participants));
    let mut keyless = HashMap::<_, Vec<_>>::new();
    for (at, each) in shown() {
        let Ok(begun) = each.begin(wanted) else { continue };
        let is_not_for_it =
            |choice: &&String| each.chosen(choice, &begun.first_rows().names).is_none();
        if begun.is_keyless() && wanted.participants.iter().all(|choice| is_not_for_it(&choice)) {
            keyless.entry(begun.first_rows().names.clone()).or_default().push(at);
        }
        unused.retain(is_not_for_it);
        joins.add(begun.first_rows());
    }
    let alike = keyless.into_values().filter(|tables| tables.len() > 1).collect();
    unused.first().map_or(Ok((joins, alike)), |choice| {
        Err(Code::BadDataset.says(
            format!("no table has a column `{choice:.100}`"),
            "give COLUMN or FILE:COLUMN as the stand-in's preview spells them, or `none` for a table without participants",
        ))
    })
}

fn hide_people(named: &mut [Named], alike: &[usize]) {
    let names: Vec<_> = alike.iter().filter_map(|at| named[*at].2.as_deref()).collect();
    for (at, name) in alike.iter().zip(file_names::disguise_people(&names).unwrap_or_default()) {
        let is_free = |name: &String| !named.iter().any(|other| other.2.as_ref() == Some(name));
        named[*at].2 = name.filter(is_free);
    }
}

fn about_names(named: &[Named]) -> Vec<String> {
    let is_kept = |Named(member, _, shown): &&Named| member.name.to_str() == shown.as_deref();
    let renamed = "Files or folders that are named after people, numbers or values \
         get invented names, and only three of each kind are kept.";
    let kept = named.iter().filter(is_kept).filter_map(|each| each.2.as_deref());
    let numbered = kept.filter(|name| long_number(name).is_some()).take(3);
    let numbered = numbered
        .map(|name| format!("The name {name} is kept: check that its number identifies nobody."));
    (!named.iter().all(|each| is_kept(&each)))
        .then(|| renamed.to_owned())
        .into_iter()
        .chain(numbered)
        .collect()
}
