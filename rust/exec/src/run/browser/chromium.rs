//! Finding a Chromium that runs in the sandbox.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use heartwood_planner::Environment;
use heartwood_project::private::ensure_folder;
use heartwood_protocol::Digest;
use heartwood_sandbox::{Ending, Input, Job, Program, Warden};

use crate::launch::confinement::Confinement;
use crate::run::Runner;
use crate::waiting::block_on;

/// Each command, with where the program lies if that is a script. The scripts read settings that the
/// sandbox hides, and Ubuntu's leads to a snap, which cannot run in it.
const KNOWN: [(&str, &str); 5] = [
    ("chromium", "/usr/lib/chromium/chromium"),
    ("chromium-browser", "/usr/lib64/chromium-browser/chromium-browser"),
    ("chromium-browser", "/usr/lib/chromium-browser/chromium-browser"),
    ("google-chrome", "/opt/google/chrome/chrome"),
    ("chrome", "/opt/google/chrome/chrome"),
];
const PATIENCE: Duration = Duration::from_secs(20);

/// The program, never one that an action could have written. The sandbox is given its folder to read.
pub(super) fn find(runner: &Runner, confinement: &mut Confinement) -> Option<PathBuf> {
    let environment = Environment::new(&runner.handover);
    let program = KNOWN.into_iter().find_map(|(command, usual)| {
        let found = environment.find(command)?.canonicalize().ok()?;
        let usual = Some(PathBuf::from(usual))
            .filter(|_| found.starts_with("/usr/bin") || found.starts_with("/opt/google"));
        [found].into_iter().chain(usual).find(|file| is_executable_code(file))
    })?;
    // Only its own installation has this file, so no folder of the researcher's is opened up.
    let installation = program.parent().filter(|folder| folder.join("resources.pak").is_file())?;
    confinement.policy.allow_reading(installation);
    Some(program)
}

/// Tries it once for each version and kind of sandbox. An empty file in the user's cache notes a success.
pub(crate) fn is_usable(runner: &Runner) -> bool {
    let usable = || {
        let mut confinement =
            runner.confinement().ok().filter(|_| runner.shared.sandbox.report.is_proven())?;
        let (program, method) = (find(runner, &mut confinement)?, runner.shared.sandbox.method);
        let identity = Digest::of(format!(
            "{program:?} {:?} {method:?}",
            program.metadata().ok()?.modified().ok()?
        ));
        let cache =
            runner.shared.project.user().stores.as_ref().map(|own| own.cache.join("browsers"));
        let note = cache.as_ref().map(|cache| cache.join(identity.hex()));
        if note.as_ref().is_some_and(|note| note.exists()) {
            return Some(());
        }
        let command = Program::Command(vec![program.to_str()?.to_owned(), "--version".to_owned()]);
        let job = Job { proxy_token: None, ..confinement.job(method, command, Some(PATIENCE)) };
        let root = runner.root();
        let probe = || {
            block_on(async {
                confinement
                    .run(
                        Warden::start(root),
                        &job,
                        Input::Bytes(&[]),
                        |_, _| {},
                        std::future::pending(),
                    )
                    .await
            })
        };
        let ran = std::thread::scope(|scope| scope.spawn(probe).join()).ok()?.ok()?;
        matches!(ran.ending, Ending::Exited { status: 0, .. }).then(|| {
            let _ = cache.map(|cache| ensure_folder(&cache));
            let _ = note.map(|note| heartwood_project::write_private(&note, b""));
        })
    };
    usable().is_some()
}

fn is_executable_code(file: &Path) -> bool {
    let mut start = [0; 4];
    std::fs::File::open(file).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *b"\x7fELF"
}
