//! Which errors are attempted. Only their types and frames are looked at, and the worst lane wins.
//!
//! A frame can only make a lane worse, because a message can pass for one.

use std::path::Path;

use heartwood_project::Project;
use heartwood_project::files::ProjectPath;
use heartwood_protocol::repair::{Fault, Frame, Lane, Lanes, RedPath, RepairSettings};
use heartwood_protocol::{Code, FileKind, Result};

use crate::territory;

const MAX_RULES: usize = 200;
const MAX_SURVEYED: usize = 200_000;

/// The lane, and the reason for it.
pub(crate) fn judge(settings: &RepairSettings, fault: &Fault) -> (Lane, String) {
    let of_frame = fault.frames.iter().filter_map(|frame| {
        // Where a library is installed says nothing about it.
        let path = frame.path.rsplit("-packages/").next().unwrap_or_default();
        Some((
            Lane::Red,
            format!(
                "it passes through {path:.200}, which has to do with {}",
                territory::of_path(path)?
            ),
        ))
    });
    let of_folder =
        settings.amber.iter().filter(|rule| rule.ends_with('/')).filter_map(|folder| {
            let is_inside = |frame: &Frame| Path::new(&frame.path).starts_with(folder);
            fault.frames.iter().any(is_inside).then(|| {
                (Lane::Amber, format!("it passes through {folder}, which is listed as amber"))
            })
        });
    let of_type =
        fault.types.iter().map(|name| match (territory::subject(name), rule(settings, name)) {
            (Some(subject), _) => (Lane::Red, format!("{name:.200} has to do with {subject}")),
            (_, Some((lane, rule))) => (lane, format!("{rule} is listed as {}", lane.name())),
            _ => (Lane::Red, format!("{name:.200} is listed as neither green nor amber")),
        });
    let untyped = fault
        .types
        .is_empty()
        .then(|| (Lane::Red, "no Python or R error was found in the text".to_owned()));
    of_type
        .chain(of_folder)
        .chain(of_frame)
        .chain(untyped)
        .max_by_key(|(lane, _)| *lane)
        .expect("there is a type, or there is none")
}

/// Amber comes before green.
pub(crate) fn rule<'a>(settings: &'a RepairSettings, name: &str) -> Option<(Lane, &'a str)> {
    let spellings = [name, name.rsplit('.').next().unwrap_or_default()];
    let find = |(lane, rules): (Lane, &'a Vec<String>)| {
        let applies = |rule: &&String| spellings.iter().any(|name| name.eq_ignore_ascii_case(rule));
        Some((lane, rules.iter().find(applies)?.as_str()))
    };
    [(Lane::Amber, &settings.amber), (Lane::Green, &settings.green)].into_iter().find_map(find)
}

/// Makes the paths of the project's own frames relative.
pub(crate) fn localize(project: &Project, fault: &mut Fault) {
    let home = std::env::var("HOME").unwrap_or_default();
    for frame in &mut fault.frames {
        let path = frame
            .path
            .strip_prefix("~/")
            .map_or(frame.path.clone(), |rest| format!("{home}/{rest}"));
        // As written, since a link's own name counts.
        let inside = Path::new(&path)
            .strip_prefix(project.root())
            .or_else(|_| Path::new(&path).strip_prefix("."));
        let inside = inside.ok().and_then(Path::to_str).map(str::to_owned);
        let real = || {
            Some(
                ProjectPath::resolve(project.root(), &path)
                    .ok()
                    .filter(|_| path.starts_with('/'))?
                    .as_str()
                    .to_owned(),
            )
        };
        frame.path = inside.or_else(real).unwrap_or(path);
    }
}

/// The settings in the one spelling that is stored.
pub(crate) fn checked(project: &Project, mut settings: RepairSettings) -> Result<RepairSettings> {
    let folder = ProjectPath::resolve(project.root(), &settings.test_path)?;
    if settings.tests.trim().is_empty()
        || settings.tests.len() > 4096
        || settings.tests.contains('\0')
    {
        return Err(Code::BadInput.says(
            "`--tests` needs a command of up to 4,096 bytes",
            "give one, such as `python -m pytest`",
        ));
    } else if folder.as_str() == "." || !folder.is_folder() {
        return Err(Code::BadInput.says(
            format!("`{}` is not a folder inside the project", settings.test_path),
            "give `--test-path` the folder that holds the tests and nothing else",
        ));
    } else if settings.green.len() + settings.amber.len() > MAX_RULES {
        return Err(Code::BadInput.says(format!("there are over {MAX_RULES} rules"), "list fewer"));
    }
    settings.test_path = folder.as_str().to_owned();
    let (green, amber) = (settings.green.iter_mut(), settings.amber.iter_mut());
    for (rule, is_amber) in green.map(|rule| (rule, false)).chain(amber.map(|rule| (rule, true))) {
        *rule = match rule.trim() {
            folder if is_amber && folder.ends_with('/') => {
                format!("{}/", ProjectPath::resolve(project.root(), folder)?.as_str())
            }
            name if regex!(r"^[A-Za-z_][\w.]{0,200}$").is_match(name) => name.to_owned(),
            _ => {
                return Err(Code::BadInput.says(
                    format!("`{rule:.200}` is not the type of an error"),
                    "give one at a time, such as `KeyError`; `--amber` also takes a folder, as `billing/`",
                ));
            }
        };
    }
    Ok(settings)
}

/// The policy as it falls on the project. It reads only names.
pub fn survey(project: &Project) -> Result<Lanes> {
    let settings = project.unattended()?.repair;
    let (tests, test_path) =
        settings.as_ref().map_or(("", ""), |settings| (&settings.tests, &settings.test_path));
    let (mut red, mut folders, mut room) =
        (Vec::new(), vec![ProjectPath::resolve(project.root(), ".")?], MAX_SURVEYED);
    let data: Vec<_> = project.register()?.paths().map(Path::to_owned).collect();
    while let Some(folder) = folders.pop() {
        for listed in folder.list(room).unwrap_or_default() {
            room -= 1;
            let (entry, is_folder) = (folder.entry(&listed), listed.kind == FileKind::Folder);
            let path = entry.as_str();
            let is_skipped = ["__pycache__", ".git"].contains(&&*listed.name)
                || data.iter().any(|data| data == Path::new(path))
                || heartwood_exec::trace::is_installation(&project.root().join(path));
            let shown = format!("{path}{}", if is_folder { "/" } else { "" });
            match territory::of_file(&shown, tests, Path::new(path).starts_with(test_path)) {
                _ if is_skipped => {}
                Some(reason) => red.push(RedPath { path: shown, reason: reason.to_owned() }),
                None => folders.extend(is_folder.then_some(entry)),
            }
        }
    }
    red.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(Lanes { settings, red })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lane(types: &str, frames: &str) -> Lane {
        let words = |text: &str| text.split_whitespace().map(str::to_owned).collect::<Vec<_>>();
        let (green, amber) =
            (words("KeyError ParserError TokenError"), words("ValueError billing/"));
        let frames = words(frames).into_iter().map(|path| Frame { path, line: None }).collect();
        let fault = Fault { types: words(types), frames, text: "auth token KeyError".to_owned() };
        judge(
            &RepairSettings { tests: String::new(), test_path: String::new(), green, amber },
            &fault,
        )
        .0
    }

    #[test]
    fn types_and_frames_decide_and_the_worst_wins() {
        assert_eq!(lane("KeyError", "a.py /home/auth/site-packages/pandas/x.py"), Lane::Green);
        assert_eq!(lane("pandas.errors.ParserError", ""), Lane::Green);
        assert_eq!(lane("KeyError", "billing2/a.py"), Lane::Green);
        assert_eq!(lane("KeyError", "billing/a.py"), Lane::Amber);
        assert_eq!(lane("ValueError KeyError", ""), Lane::Amber);
        for (types, frames) in [
            ("", ""),
            ("OSError KeyError", ""),
            ("MyKeyError", "billing/a.py"),
            ("TokenError", ""),
            ("KeyError", "auth.py a.py"),
        ] {
            assert_eq!(lane(types, frames), Lane::Red, "{types} {frames}");
        }
    }
}
