//! Held files as the researcher is asked about them: by folder and kind.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use heartwood_project::Register;
use heartwood_protocol::data::{HeldGroup, NewDataset};
use heartwood_protocol::is_in;
use heartwood_protocol::visibility::HeldKind;
use heartwood_visibility::{Declared, Ground, HeldFile, Survey, Visibility};

use crate::formats;
use crate::sources::store::MAX_DATASETS;

const PICTURES: &str = "png jpg jpeg gif svg tif tiff bmp webp dcm";
const TEXTS: &str = "txt dat psv raw pheno phe cov covar";
/// Lists of held files are made often.
const LOOKED_INTO: usize = 20;
const NAMED: usize = 3;
/// Actions write in these, and a dataset's folder is read-only.
const OUTPUTS: &str = "result results output outputs out figures tables reports";
const OPENED_AT_ONCE: usize = 1000;

pub fn held_groups(
    visibility: &Visibility,
    survey: &Survey,
    register: &Register,
) -> Vec<HeldGroup> {
    let (root, inputs) = (&visibility.rules.root, &visibility.rules.inputs);
    let short = |path: &'_ Path| path.strip_prefix(root).unwrap_or(path).to_owned();
    let (mut groups, mut looks) = (BTreeMap::<_, Vec<&HeldFile>>::new(), 0..LOOKED_INTO);
    let is_text = |file: &HeldFile| {
        is_in(TEXTS, &formats::extension(&file.path.to_string_lossy()).1) && file.path.is_file()
    };
    for siblings in survey.held.chunk_by(|a, b| a.path.parent() == b.path.parent()) {
        let first = &siblings[0].path;
        let input = inputs.iter().find(|input| first.starts_with(input));
        let whole = input.map_or_else(|| survey.outermost(first, root), PathBuf::as_path);
        let is_whole = whole != first && !survey.readable.contains(whole) && !survey.is_partial;
        let parent = first.parent().unwrap_or(root);
        let folder = if is_whole { whole } else { parent };
        let is_asked = |file: &&HeldFile| {
            file.ground != Ground::Outputs
                && !file.path.file_name().is_some_and(|name| HeldFile::is_incidental(name.as_ref()))
        };
        if !parent.strip_prefix(input.unwrap_or(root)).is_ok_and(HeldFile::is_incidental) {
            for file in siblings.iter().filter(is_asked) {
                groups
                    .entry((
                        kind(&file.path, is_text(file) && looks.next().is_some()),
                        folder.as_os_str(),
                        is_whole,
                    ))
                    .or_default()
                    .push(file);
            }
        }
    }
    let mut shared = HashMap::<_, usize>::new();
    groups.keys().for_each(|(_, folder, _)| *shared.entry(*folder).or_default() += 1);
    let mut taken: HashSet<_> =
        register.datasets.iter().map(|dataset| dataset.name.clone()).collect();
    let group = |((kind, folder, is_whole), files): ((HeldKind, &OsStr, bool), Vec<&HeldFile>)| {
        let (is_alone, folder) = (shared[folder] == 1, Path::new(folder));
        let text = |path: &Path| {
            Some(short(path).to_string_lossy().into_owned())
                .filter(|text| !text.is_empty())
                .unwrap_or(".".to_owned())
        };
        let paths = || files.iter().map(|file| text(&file.path));
        let is_closed = files.iter().all(|file| file.ground == Ground::Declared(Declared::Closed));
        let is_kept = is_closed || register.kept.contains(&(text(folder), kind));
        // One dataset cannot hold another.
        let has_dataset = register.paths().any(|path| root.join(path).starts_with(folder));
        let declared = match kind {
            HeldKind::Tables
                if is_whole && !has_dataset && !is_in(OUTPUTS, &text(folder).to_lowercase()) =>
            {
                vec![text(folder)]
            }
            HeldKind::Tables => paths().take(MAX_DATASETS.saturating_sub(taken.len())).collect(),
            HeldKind::Pictures | HeldKind::Other => Vec::new(),
        };
        let dataset = |path: String| NewDataset {
            name: free_name(&path, &mut taken),
            path,
            ..NewDataset::default()
        };
        HeldGroup {
            folder: text(folder),
            kind,
            count: files.len(),
            description: describe(kind, &short(folder), folder, &files),
            paths: match files.len() > OPENED_AT_ONCE && is_whole && is_alone {
                true => vec![text(folder)],
                false => paths().take(OPENED_AT_ONCE).collect(),
            },
            datasets: declared.into_iter().map(dataset).collect(),
            is_kept,
        }
    };
    groups.into_iter().map(group).collect()
}

/// With `may_look`, text is a table if it looks like one.
fn kind(path: &Path, may_look: bool) -> HeldKind {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    match name.rsplit('.').next() {
        _ if (formats::of(&name).is_some() || may_look && formats::of_file(path).is_some())
            && path.is_file()
            && !path.is_symlink() =>
        {
            HeldKind::Tables
        }
        Some(ending) if is_in(PICTURES, ending) => HeldKind::Pictures,
        _ => HeldKind::Other,
    }
}

fn describe(kind: HeldKind, shown: &Path, folder: &Path, files: &[&HeldFile]) -> String {
    let name = |file: &&HeldFile| {
        file.path.strip_prefix(folder).unwrap_or(&file.path).display().to_string()
    };
    let named: Vec<_> = files.iter().take(NAMED).map(name).collect();
    let more = if files.len() > NAMED {
        format!(" and {} more", files.len() - NAMED)
    } else {
        String::new()
    };
    let place = if shown.as_os_str().is_empty() {
        String::new()
    } else {
        format!(" in {}/", shown.display())
    };
    format!("{}{place}: {}{more}", kind.counted(files.len()), named.join(", "))
}

fn free_name(path: &str, taken: &mut HashSet<String>) -> String {
    let stem = path.rsplit('/').next().and_then(|name| name.split('.').next()).unwrap_or_default();
    let stem = format!(
        "{:.60}",
        stem.replace(|c: char| !c.is_ascii_alphanumeric(), "_").trim_matches('_')
    );
    let stem = if stem.is_empty() { "data".to_owned() } else { stem };
    let mut names =
        [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}_{number}")));
    names.find(|name| taken.insert(name.clone())).unwrap_or_default()
}
