//! One pass over a dataset's files: their tables, and the index of their identifiers.

mod differences;
mod file_names;
mod order;
mod pass;
mod people;
mod references;
mod table;

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::Path;

use heartwood_project::private::storage;
use heartwood_protocol::data::{NewDataset, table_title};
use heartwood_protocol::{Code, Result};

use self::pass::{Pass, Progress};
use self::people::People;
pub(crate) use self::references::is_usually_public;
pub(crate) use self::table::{Grain, Table, aliases};
use crate::columns::keys::{Chosen, Joins, long_number};
use crate::formats::{self, Format, Source};
use crate::identifiers::{self, Index};
use crate::names;
use crate::sources::files::Member;

const BY_ROWS: &str = "has no participant column, so what is common in it is counted in rows, which could all be one person's";
const MAX_TABLES: usize = 2000;
/// Each is a mount in every sandbox.
const MAX_REFERENCES: usize = 100;

/// It is told how many bytes have been read, of how many, and says whether to go on.
pub type Watcher<'a> = &'a dyn Fn(u64, u64) -> bool;

#[derive(Default)]
pub(crate) struct Profile<'a> {
    pub tables: Vec<Table>,
    /// For each table, what was not copied of its first row, since that may be data.
    pub doubted: Vec<Option<Vec<String>>>,
    people: Vec<People>,
    pub references: Vec<&'a Member>,
    /// The files that could be references, and have not been confirmed.
    pub suggested: Vec<String>,
    /// What the researcher should know about the stand-in.
    pub warnings: Vec<String>,
    /// What the model is told of it.
    pub notes: Vec<String>,
    /// The files whose identifiers are not known.
    pub unindexed: Vec<String>,
    pub without_stand_in: Vec<String>,
}

/// A file of tables.
struct Named<'a> {
    member: &'a Member,
    format: &'static dyn Format,
    /// The name of its stand-in, if it gets one.
    shown: Option<String>,
    /// It is one of several of a shape that have no key, so it may be one person's.
    is_alike: bool,
}

/// One of a file's tables.
struct Sheet {
    source: Source,
    /// Its name in the stand-in, if it is in it. A file's only table has none.
    shown: Option<Option<String>>,
    is_alike: bool,
    chosen: Chosen,
    /// Which of the researcher's choices are of it.
    choices: Vec<usize>,
}

impl Named<'_> {
    fn names(&self) -> impl Iterator<Item = &str> {
        self.member.name.to_str().into_iter().chain(self.shown.as_deref())
    }

    fn open(&self, wanted: &NewDataset) -> io::Result<Vec<Sheet>> {
        let is_headed =
            |file: &String| file == "all" || self.names().any(|it| it.eq_ignore_ascii_case(file));
        let sources = self.format.open(&self.member.path, wanted.headings.iter().any(is_headed))?;
        if sources.is_empty() {
            return Err(io::Error::other("it holds no table"));
        }
        let sheet = |(source, (shown, is_alike)): (Source, (Option<Option<String>>, bool))| {
            let sheets = [None, source.sheet.as_deref(), shown.as_ref().and_then(Option::as_deref)];
            let titles = Vec::from_iter(
                self.names().flat_map(|file| sheets.map(|it| table_title(file, it))),
            );
            let (choices, chosen): (Vec<_>, Vec<_>) = choices(wanted, &titles, &source).unzip();
            Sheet {
                source,
                shown,
                is_alike,
                chosen: chosen.last().copied().unwrap_or_default(),
                choices,
            }
        };
        let shown = file_names::disguise_sheets(&sources);
        Ok(sources.into_iter().zip(shown).map(sheet).collect())
    }
}

/// What each choice of a participant column says of a table that goes by these titles, if anything.
fn choices(
    wanted: &NewDataset,
    titles: &[String],
    source: &Source,
) -> impl Iterator<Item = (usize, Chosen)> {
    wanted.participants.iter().enumerate().filter_map(|(number, choice)| {
        let is_title =
            |(at, _): &(usize, _)| titles.iter().any(|it| it.eq_ignore_ascii_case(&choice[..*at]));
        let column = choice
            .match_indices(':')
            .find(is_title)
            .map_or(&**choice, |(at, _)| &choice[at + 1..])
            .trim();
        match source
            .first_rows
            .names
            .iter()
            .position(|name| name.trim().eq_ignore_ascii_case(column))
        {
            Some(at) if !column.is_empty() => Some((number, Chosen::Column(at))),
            _ => column.eq_ignore_ascii_case("none").then_some((number, Chosen::NoColumn)),
        }
    })
}

pub(crate) fn profile<'a>(
    members: &'a [Member],
    wanted: &NewDataset,
    home: &Path,
    shared_by: usize,
    watcher: Watcher,
) -> Result<Profile<'a>> {
    let references = chosen_references(members, &wanted.references)?;
    let is_rest = |member: &&Member| {
        !references.iter().any(|it| it.name == member.name)
            && !member.name.ends_with(".gitkeep")
            && !member.name.ends_with(".gitignore")
    };
    let (mut named, mut others) = (Vec::new(), Vec::new());
    for member in members.iter().filter(is_rest) {
        match formats::of_file(&member.path).filter(|_| member.name.to_str().is_some()) {
            Some(format) => named.push(Named { member, format, shown: None, is_alike: false }),
            None => others.push(member),
        }
    }
    let shown =
        file_names::disguise(&Vec::from_iter(named.iter().map(|it| it.member.name.as_path())));
    named.iter_mut().zip(shown).for_each(|(each, shown)| each.shown = shown);
    let joins = first_look(&mut named, &references, wanted)?;

    let objection = |member: &Member| {
        let titles = [member.name.display().to_string()];
        // `none` for every table is not a word about this one.
        let is_of_it = |(number, chosen): &(usize, Chosen)| {
            wanted.participants[*number].contains(':') || matches!(chosen, Chosen::Column(_))
        };
        references::objection(member, &joins, |it| {
            choices(wanted, &titles, it).filter(is_of_it).last().map(|it| it.1).unwrap_or_default()
        })
    };
    if let Some((member, why)) = references.iter().find_map(|it| Some((it, objection(it)?))) {
        let name = member.name.display();
        return Err(Code::BadDataset.says(
            format!("{name} cannot be a reference file: {why}"),
            format!("leave it out; or if that column only numbers things, say so with `--participant {name}:none`"),
        ));
    }
    let is_suggested = |it: &&Member| references::is_known(it) && objection(it).is_none();
    let suggested = members.iter().filter(is_rest).filter(is_suggested).take(MAX_REFERENCES);
    let suggested = Vec::from_iter(suggested.map(|member| member.name.display().to_string()));

    let index = home.join(identifiers::FILE);
    let mut pass = Index::create(&index)
        .and_then(|it| Pass::new(it, shared_by))
        .map_err(storage("write", &index))?;
    let mut profile =
        Profile { warnings: about_names(&named), references, suggested, ..Profile::default() };
    let mut lacking =
        Vec::from_iter(others.iter().map(|member| (member.name.display().to_string(), None)));
    profile.unindexed = lacking.iter().map(|(name, _)| name.clone()).collect();
    let (total, mut done) = (named.iter().map(|each| each.member.metadata.len()).sum(), 0);
    // One with no stand-in is still read, for its identifiers.
    for each in &named {
        let (name, size, before) =
            (each.member.name.display(), each.member.metadata.len(), profile.tables.len());
        let progress = |part: f64| watcher(done + (size as f64 * part.min(1.0)) as u64, total);
        let read = profile.read(each, wanted, &joins, &mut pass, &progress);
        if !progress(1.0) {
            return Err(Code::Interrupted.says("the data was not read to its end", "add it again"));
        }
        profile.unindexed.extend((!matches!(read, Ok(true))).then(|| name.to_string()));
        if let (Err(error), Some(shown)) = (read, &each.shown) {
            profile.warnings.push(format!("{name} is hidden with no stand-in: {error}."));
            lacking.push((name.to_string(), Some(&**shown)));
            profile.truncate(before);
        }
        done += size;
    }
    pass.identifiers.finish().map_err(storage("write", &index))?;
    profile.notes.extend(differences::without_stand_in(
        lacking.iter().map(|(name, shown)| (&**name, *shown)),
    ));
    profile.without_stand_in = lacking.into_iter().map(|(name, _)| name).collect();
    Ok(profile.relate(shared_by))
}

impl Profile<'_> {
    /// Returns whether the file's identifiers are all known.
    fn read(
        &mut self,
        file: &Named,
        wanted: &NewDataset,
        joins: &Joins,
        pass: &mut Pass,
        progress: Progress,
    ) -> io::Result<bool> {
        let mut is_known = true;
        let written = file.shown.as_ref().map(|shown| {
            let (ending, extension) = formats::extension(shown);
            let Some(other) = file.format.written_as(&extension) else { return shown.clone() };
            let mut other = format!("{}.{other}", &shown[..shown.len() - ending.len()]);
            // The data may have come in both.
            if file.member.path.with_extension(formats::extension(&other).1).exists() {
                other.insert_str(shown.len() - ending.len(), ending);
            }
            self.notes.push(differences::written_as(shown, &other));
            other
        });
        for Sheet { source, shown, is_alike, chosen, .. } in file.open(wanted)? {
            let real = table_title(&file.member.name.to_string_lossy(), source.sheet.as_deref());
            let (warning, doubted) = (source.warning, source.doubted.clone());
            let is_nobodys =
                names::list_codes(&source.first_rows.names) || source.first_rows.names.is_empty();
            let read =
                table::profile(source, (joins, chosen, is_alike || file.is_alike), pass, progress)?;
            is_known &= read.is_indexed || is_nobodys || matches!(chosen, Chosen::NoColumn);
            let Some((written, sheet)) = written.clone().zip(shown) else { continue };
            let table =
                Table { file: written, sheet, format: file.format.name().to_owned(), ..read.table };
            self.warnings.extend(warning.map(|warning| format!("{real} {warning}.")));
            self.notes.extend(read.note.map(|note| format!("The real {} {note}.", table.title())));
            let has_offers = table
                .columns
                .iter()
                .any(|it| !it.values.levels.is_empty() || it.values.range.is_some());
            self.warnings.extend(
                (table.grain == Grain::Nobody && has_offers && !is_nobodys)
                    .then(|| format!("{real} {BY_ROWS}.")),
            );
            self.tables.push(table);
            self.doubted.push(doubted);
            self.people.push(read.people);
        }
        Ok(is_known)
    }

    fn truncate(&mut self, tables: usize) {
        self.tables.truncate(tables);
        self.doubted.truncate(tables);
        self.people.truncate(tables);
    }

    /// Learns what takes more than one table to know.
    fn relate(mut self, shared_by: usize) -> Self {
        table::align_keys(&mut self.tables);

        table::find_subsets(&mut self.tables, &self.people);
        order::learn(&mut self.tables, &self.people, shared_by);
        references::link(&mut self.tables, &self.references);
        self.notes.extend(differences::patterns(
            self.tables.iter().map(Table::title).filter(|it| file_names::as_pattern(it) != *it),
        ));
        let has_lists = self.references.iter().any(|it| formats::of_file(&it.path).is_some())
            || self.suggested.iter().any(|name| formats::of(name).is_some());
        self.warnings.extend(has_lists.then(|| references::CUT_DOWN.to_owned()));
        self
    }
}

/// Each of `wanted` is a file or a folder of the dataset.
fn chosen_references<'a>(members: &'a [Member], wanted: &[String]) -> Result<Vec<&'a Member>> {
    let is_in = |member: &Member, wanted: &String| {
        let wanted = Path::new(wanted.trim_start_matches("./"));
        wanted.file_name().is_some()
            && heartwood_visibility::starts_with_in_any_case(&member.name, wanted)
    };
    if let Some(unknown) = wanted
        .iter()
        .find(|wanted| *wanted != "none" && !members.iter().any(|it| is_in(it, wanted)))
    {
        return Err(Code::BadDataset.says(
            format!("the data has no file `{unknown:.100}`"),
            "name a reference file from the dataset's own folder, as in `--reference concept.csv`",
        ));
    }
    let found =
        Vec::from_iter(members.iter().filter(|it| wanted.iter().any(|wanted| is_in(it, wanted))));
    match found.len() {
        ..=MAX_REFERENCES => Ok(found),
        _ => Err(Code::BadDataset.says(
            "it would have over 100 reference files",
            "move them out of the dataset, and open them with `heartwood data open`",
        )),
    }
}

/// Refuses what would be refused after the long read. Learns how the tables join, and which have the
/// same columns as others and no key.
fn first_look(named: &mut [Named], references: &[&Member], wanted: &NewDataset) -> Result<Joins> {
    let shown = || named.iter().enumerate().filter(|(_, each)| each.shown.is_some());
    if shown().count() > MAX_TABLES {
        return Err(Code::BadDataset.says(
            "it has over 2,000 different tables",
            "declare the part that this project needs",
        ));
    }
    let is_unknown = |file: &&String| {
        *file != "all"
            && !named.iter().flat_map(Named::names).any(|name| name.eq_ignore_ascii_case(file))
    };
    if let Some(file) = wanted.headings.iter().find(is_unknown) {
        return Err(Code::BadDataset.says(
            format!("the data has no table `{file:.100}`"),
            "name a file as the stand-in's preview does",
        ));
    }
    let is_of_reference = |choice: &str| {
        let file = choice.rsplit_once(':').unwrap_or_default().0;
        references.iter().any(|it| it.name.as_os_str().eq_ignore_ascii_case(file))
    };
    let mut is_used =
        Vec::from_iter(wanted.participants.iter().map(|choice| is_of_reference(choice)));
    let (mut joins, mut shapes) = (Joins::default(), BTreeMap::<_, Vec<_>>::new());
    for (at, each) in shown() {
        for Sheet { source, choices, .. } in each.open(wanted).unwrap_or_default() {
            let is_keyed = table::has_one_person(&source);
            if is_keyed || table::is_keyless(&source) && choices.is_empty() {
                shapes.entry((source.first_rows.names.clone(), is_keyed)).or_default().push(at);
            }
            choices.into_iter().for_each(|number| is_used[number] = true);
            joins.add(&source.first_rows);
        }
    }
    if let Some((choice, _)) = wanted.participants.iter().zip(is_used).find(|(_, is_used)| !is_used)
    {
        return Err(Code::BadDataset.says(
            format!("no table has a column `{choice:.100}`"),
            "give COLUMN or FILE:COLUMN as the stand-in's preview spells them, or `none` for a table without participants",
        ));
    }
    shapes.values_mut().for_each(Vec::dedup);
    for ((_, are_keyed), files) in shapes.into_iter().filter(|(_, files)| files.len() > 1) {
        files.iter().for_each(|at| named[*at].is_alike |= !are_keyed);
        hide_people(named, &files, are_keyed);
    }
    let mut taken = HashSet::new();
    for each in named {
        let shown = each
            .shown
            .take()
            .map(|it| file_names::without_people(&it, |word| joins.is_person(word)));
        each.shown = shown.filter(|shown| taken.insert(shown.clone()));
    }
    Ok(joins)
}

fn hide_people(named: &mut [Named], alike: &[usize], are_keyed: bool) {
    let alike = Vec::from_iter(alike.iter().filter(|at| named[**at].shown.is_some()));
    let names: Vec<_> = alike.iter().filter_map(|at| named[**at].shown.as_deref()).collect();
    let Some(hidden) = file_names::disguise_people(&names, are_keyed) else { return };
    alike.into_iter().zip(hidden).for_each(|(at, name)| named[*at].shown = name);
}

fn about_names(named: &[Named]) -> Vec<String> {
    let is_kept = |each: &&Named| each.member.name.to_str() == each.shown.as_deref();
    let renamed = "Files or folders that are named after people, numbers or values \
         get invented names, and only three of each kind are kept.";
    let kept = named.iter().filter(is_kept).filter_map(|each| each.shown.as_deref());
    let numbered = kept.filter(|name| long_number(name).is_some()).take(3);
    let numbered = numbered
        .map(|name| format!("The name {name} is kept: check that its number identifies nobody."));
    (!named.iter().all(|each| is_kept(&each)))
        .then(|| renamed.to_owned())
        .into_iter()
        .chain(numbered)
        .collect()
}
