//! What the system prompt says of held files and controlled data.

use std::collections::BTreeMap;

use heartwood_exec::real::stage;
use heartwood_project::{Dataset, Project, Register};
use heartwood_protocol::PromptPart;
use heartwood_protocol::data::{DATA_VARIABLE, DataAccess, KEEP_VARIABLE, OUTPUT_VARIABLE};
use heartwood_protocol::database::Dialect;
use heartwood_sandbox::Policy;

use crate::context::prompt::{Room, within};

/// The prompt is made for every turn, and needs no exact count.
const GLANCED: usize = 20_000;
const GROUPS_BYTES: usize = 300;
const NOTE_BYTES: usize = 600;
/// With more, a small prompt gives no columns.
const FEW_FILES: usize = 3;

/// It names no held file, since a name can be a participant's.
pub(crate) fn held(policy: &Policy, register: &Register) -> String {
    let Some(visibility) = policy.visibility.as_ref() else { return String::new() };
    let (survey, root) = (visibility.survey(GLANCED), &visibility.rules.root);
    let groups = heartwood_data::held_groups(visibility, &survey, register);
    let mut counts = BTreeMap::<_, usize>::new();
    for group in &groups {
        let folder = root.join(&group.folder);
        let is_named = folder.ancestors().take_while(|above| above != root).all(|above| {
            !visibility.covers(above)
                || visibility.rules.inputs.iter().any(|input| input == above)
                || visibility.is_listed(above)
        });
        let place = match group.folder.replace(char::is_control, "?") {
            folder if is_named && folder != "." => format!(" in {folder}/"),
            _ => String::new(),
        };
        *counts.entry((group.kind, place)).or_default() += group.count;
    }
    let counted = counts.iter().map(|((kind, place), count)| kind.counted(*count) + place);
    let has_git = survey.held.iter().any(|file| file.path == root.join(".git"));
    let git = if has_git { "\n.git is held, so git cannot be used." } else { "" };
    match counts.len() {
        0 => git.to_owned(),
        count => format!(
            "\n\nHeld from you, as possibly participants' data: {}. You cannot read or list them. If you need \
             them, do not guess: ask the researcher to keep them from you (`heartwood data add`), which gives \
             you a stand-in, or to open them (`heartwood data open`).{git}",
            within(GROUPS_BYTES, count, counted, ", ")
        ),
    }
}

/// It names neither the server nor who logs in.
fn database(project: &Project, dataset: &Dataset, dialect: Dialect, room: Room) -> String {
    let listed = |names: &[String]| {
        within(room.names, names.len(), names.iter().cloned(), ", ").replace(char::is_control, "?")
    };
    let tables = heartwood_data::source_tables(project, dataset).unwrap_or_default();
    let titles = Vec::from_iter(tables.iter().map(|table| table.title.clone()));
    let columns = tables.iter().filter(|_| room.is_ample).map(|table| {
        let names = Vec::from_iter(table.fields.iter().map(|field| field.name.clone()));
        format!("\n  {}: {}", table.title.replace(char::is_control, "?"), listed(&names))
    });
    let columns = within(room.tables, 0, columns, "");
    let references = match dataset.reference_tables() {
        [] => String::new(),
        public => {
            format!("\n  Reference tables, whose real rows lookup finds: {}.", listed(public))
        }
    };
    format!(
        "\n- The source `{}` is a {} database, which no script can reach. See its columns with lookup, and get \
         what you need with query. Its {} tables: {}.{references}{columns}",
        dataset.name,
        dialect.title(),
        titles.len(),
        listed(&titles),
    )
}

pub(crate) fn datasets(
    project: &Project,
    register: &Register,
    access: DataAccess,
    room: Room,
) -> Vec<PromptPart> {
    let line = |dataset: &Dataset| {
        if let Some(address) = dataset.address() {
            return database(project, dataset, address.dialect(), room);
        }
        let is_shown = access == DataAccess::Real || !dataset.is_withheld(register);
        let files =
            if is_shown { heartwood_data::stand_in_files(project, dataset) } else { Vec::new() };
        let names = files.iter().map(|name| name.replace(char::is_control, "?"));
        // With these, it needs no look before the first script.
        let mut left = room.tables;
        let columns = files
            .iter()
            .filter(|_| room.is_ample || files.len() <= FEW_FILES)
            .filter_map(|file| {
                let [names] = &heartwood_data::headings(project, dataset, file)[..] else {
                    return None;
                };
                let listed = within(room.names, names.len(), names.iter().cloned(), ", ");
                Some(format!("${DATA_VARIABLE}/{}/{file} has the columns {listed}.", dataset.name))
            })
            .take_while(|line| left.checked_sub(line.len()).map(|rest| left = rest).is_some());
        let path = dataset.place().replace(char::is_control, "?");
        let origin = match (dataset.secret(), &*stage::changed(project, register, dataset)) {
            (None, _) => format!("declared at {path}"),
            (_, []) => path,
            (_, changed) => format!(
                "{path}, and stale after a change to {:.NOTE_BYTES$}",
                changed.join(", ").replace(char::is_control, "?")
            ),
        };
        let references = project.references(dataset);
        let shown =
            references.iter().map(|file| file.to_string_lossy().replace(char::is_control, "?"));
        let notes = [
            (!references.is_empty()).then(|| {
                format!("Real and public: {}.", within(room.names, references.len(), shown, ", "))
            }),
            dataset
                .keeps_values()
                .then(|| "Some columns have their real common values.".to_owned()),
        ];
        let notes = notes
            .into_iter()
            .flatten()
            .chain(dataset.notes.iter().map(|note| format!("{note:.NOTE_BYTES$}")));
        let notes = notes
            .filter(|_| access != DataAccess::Real)
            .chain(columns)
            .map(|note| format!("\n  {}", note.replace(char::is_control, "?")));
        format!(
            "\n- ${DATA_VARIABLE}/{}/ ({origin}): {}{}",
            dataset.name,
            within(room.names, files.len(), names, ", "),
            String::from_iter(notes)
        )
    };
    let opening = match access {
        _ if register.datasets.is_empty() => String::new(),
        DataAccess::Real => "\n\nControlled data, real and read-only:".to_owned(),
        _ => format!(
            "\n\nThe real data is controlled, and hidden from you. Commands find a stand-in with its \
             columns and types, and invented rows: never report its numbers as findings. Write a script that \
             reads only from these folders, and writes aggregate tables or plots to ${OUTPUT_VARIABLE}. In the \
             same reply, run it with data_run, which tests it on the stand-in first. What it writes to \
             ${KEEP_VARIABLE}/NAME/, such as a cohort, is hidden too, and later runs find it at ${DATA_VARIABLE}/NAME/."
        ),
    };
    let part =
        |it: &Dataset| PromptPart { topic: format!("the dataset {}", it.name), text: line(it) };
    [PromptPart::new("controlled data", &opening)]
        .into_iter()
        .chain(register.datasets.iter().map(part))
        .collect()
}
