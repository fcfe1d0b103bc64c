//! Installing packages, in two sandboxes: one has the package host and nothing of the project, and
//! the other has the project and no need of a network.

use std::pin::Pin;
use std::time::Duration;

use heartwood_project::HostRule;
use heartwood_protocol::{Code, Outcome, Permission, ProjectEvent, Result, TermsChange};
use heartwood_sandbox::{Access, Ending, Program, Scratch, Warden};

use super::{Finished, RunResult, Runner, Work, describe};
use crate::action::{Call, InstallCall, Language};
use crate::launch::confinement::{Confinement, WorkerReach};
use crate::launch::indexes::{Installer, addresses, outside};
use crate::launch::own_environment::{R_LIBRARY, VENV};

/// Some have to be compiled.
const PATIENCE: Duration = Duration::from_secs(3600);
const FOLDER: &str = "packages";

/// Takes the Python that they are for, and their names. pip is copied along, since an environment of uv's has none.
const FETCH_PYTHON: &str = r#"python=$1; shift
where='import pip; print(pip.__path__[0])'
pip=$("$python" -c "$where" 2> /dev/null || python3 -c "$where") && mkdir -p packages/tool && cp -rpL "$pip" packages/tool/pip || exit
exec "$python" packages/tool/pip wheel --quiet --disable-pip-version-check --prefer-binary --wheel-dir packages "$@""#;

/// Takes the wheels' folder, the environment and the names. A new one goes on using what the researcher has.
const ADD_PYTHON: &str = r#"set -e; wheels=$1 venv=$2; shift 2
if [ ! -e "$venv/pyvenv.cfg" ]; then
    inherited=$(python3 -I -c 'import site, sys; print(*(f"import site; site.addsitedir({p!r})" for p in site.getsitepackages() if sys.prefix != sys.base_prefix), sep="\n")')
    python3 -I -m venv --without-pip --system-site-packages "$venv"
    for site in "$venv"/lib/python*/site-packages; do echo "$inherited" > "$site/inherited.pth"; done
fi
PIP_ROOT_USER_ACTION=ignore "$venv/bin/python" "$wheels/tool/pip" install --disable-pip-version-check \
    --no-compile --no-index --find-links "$wheels" "$@" | grep -E '^(Successfully|Requirement already satisfied: [^ ]+ in [^(]*\([^(]*$)'"#;

/// Takes the repositories as one word, and the names. With that agent, a host that has binaries sends them.
const FETCH_R: &str = r#"a <- commandArgs(TRUE); dir.create("packages")
options(HTTPUserAgent = sprintf("R/%s R (%s)", getRversion(), paste(getRversion(), R.version$platform, R.version$arch, R.version$os)))
install.packages(a[-1], lib = "packages", repos = strsplit(a[1], " ")[[1]], Ncpus = 4)
missing <- setdiff(a[-1], dir("packages"))
if (length(missing)) stop("not installed: ", toString(missing))"#;

/// Takes the packages' folder, and the library to use unless renv has one in the project.
const ADD_R: &str = r#"a <- commandArgs(TRUE); own <- normalizePath(.libPaths()[1])
to <- if (startsWith(own, file.path(getwd(), "renv"))) own else a[2]
dir.create(to, FALSE, TRUE); new <- dir(a[1]); unlink(file.path(to, new), TRUE)
stopifnot(file.copy(file.path(a[1], new), to, recursive = TRUE))
cat("Successfully installed", paste0(new, "-", sapply(new, function(p) format(packageVersion(p, to)))), "\n")"#;

pub struct Fetched {
    scratch: Scratch,
    hosts: Vec<String>,
}

fn command<'a>(words: impl IntoIterator<Item = &'a str>, call: &'a InstallCall) -> Program {
    let packages = call.packages.iter().map(String::as_str);
    Program::Command(words.into_iter().chain(packages).map(str::to_owned).collect())
}

impl Runner {
    /// Whether the project could be allowed a package host at all, and be kept from it.
    pub fn can_install(&self) -> bool {
        let has_hosts = |it: heartwood_project::Terms| {
            let rules = &it.deployment.sandbox;
            it.register.sealed_at.is_none()
                && (rules.hosts.as_ref().is_none_or(|it| !it.is_empty())
                    || !rules.mirrors.is_empty())
        };
        self.shared.sandbox.report.is_proven() && self.shared.project.terms().is_ok_and(has_hosts)
    }

    /// The packages and all that they need, or how getting them failed.
    pub async fn fetch(
        &self,
        call: &InstallCall,
        mut stop: Pin<&mut impl Future<Output = ()>>,
    ) -> Result<Result<Fetched, Finished>> {
        let (project, scratch, own) =
            (&self.shared.project, self.shared.scratch()?, self.cleared_confinement()?);
        if let Some(why) = own
            .venv
            .as_ref()
            .filter(|_| call.language == Language::Python)
            .and_then(|it| it.obstacle())
        {
            return Err(Code::CannotLaunch.says(why, "tell the researcher"));
        }
        if !self.shared.sandbox.report.is_proven() {
            return Err(Code::CannotLaunch.says(
                "with no sandbox, the project cannot be kept from a package host",
                "use terminal",
            ));
        }
        let installer = if call.language == Language::R { Installer::R } else { Installer::Pip };
        let question =
            installer.question(self.environment.get("PATH").map_or("", |it| it), project.root());
        let (asked, answer, _) =
            self.apart(&scratch, Vec::new(), Program::Command(question), stop.as_mut()).await?;
        if asked.ending == Ending::Stopped {
            return Err(crate::waiting::stopped());
        }
        let chosen = heartwood_sandbox::r_repositories(&self.environment, project.root()).join(" ");
        let answer =
            if call.language == Language::R && !chosen.is_empty() { chosen } else { answer };
        let hosts = Vec::from_iter(installer.hosts(&answer)?);
        for host in &hosts {
            project.check_change(TermsChange::Allow(Permission::Host(host.clone())))?;
        }
        let python = own.venv.and_then(|it| it.python).filter(|it| !it.starts_with(project.root()));
        let python = python.map_or("python3".to_owned(), |it| it.to_string_lossy().into_owned());
        let repositories = Vec::from_iter(addresses(&answer)).join(" ");
        let program = match call.language {
            Language::Python => {
                command(["bash", "--norc", "-c", FETCH_PYTHON, "install", &python], call)
            }
            Language::R => {
                command(["Rscript", "--no-init-file", "-e", FETCH_R, &repositories], call)
            }
        };
        self.shared.project_log.note(ProjectEvent::PackageHostsOpened {
            hosts: hosts.clone(),
            packages: call.packages.clone(),
        })?;
        let rules = hosts.iter().filter_map(|host| host.parse().ok()).collect();
        let (ran, output, _) = self.apart(&scratch, rules, program, stop).await?;
        Ok(match describe(&ran, &Call::Install(call.clone())) {
            (Outcome::Succeeded, _) => Ok(Fetched { scratch, hosts }),
            (_, mut notes) => {
                notes.push(format!("nothing was installed from {}", hosts.join(", ")));
                Err(self.finished(Outcome::Failed, output, &notes, Vec::new(), ran.denials))
            }
        })
    }

    /// Runs a program that has these hosts, the researcher's interpreters and the scratch folder alone.
    async fn apart(
        &self,
        scratch: &Scratch,
        hosts: Vec<HostRule>,
        program: Program,
        stop: impl Future<Output = ()>,
    ) -> Result<RunResult> {
        let (project, mut environment) = (&self.shared.project, self.environment.clone());
        heartwood_sandbox::read_r_start_up(&mut environment, project.root());
        for list in environment
            .values_mut()
            .filter(|it| it.split(':').any(|it| it.starts_with('/')) && !it.contains("://"))
        {
            *list = outside(list, project.root());
        }
        environment.retain(|_, value| !value.is_empty());
        let reach = WorkerReach { hosts, ..WorkerReach::default() };
        let mut confinement = Confinement::of_worker(project, scratch, environment, reach)?;
        confinement.terms.deployment.sandbox.mirrors = project.deployment()?.sandbox.mirrors;
        let job = confinement.job(self.shared.sandbox.method, program, Some(PATIENCE));
        Ok(self.listen_to(&confinement, Warden::start(&scratch.writable()), &job, "", stop).await)
    }

    /// Puts them in the project's environment.
    pub fn installing(
        &self,
        call: &InstallCall,
        fetched: &Fetched,
        confinement: &Confinement,
    ) -> Work {
        let packages = fetched.scratch.writable().join(FOLDER);
        let venv = confinement.venv.as_ref().map_or(self.root().join(VENV), |it| it.folder.clone());
        let (from, venv) = (packages.to_string_lossy(), venv.to_string_lossy());
        let program = match call.language {
            Language::Python => command(
                ["bash", "--norc", "-o", "pipefail", "-c", ADD_PYTHON, "install", &from, &venv],
                call,
            ),
            Language::R => command(["Rscript", "-e", ADD_R, &from, R_LIBRARY], call),
        };
        let mut job = confinement.job(self.shared.sandbox.method, program, Some(PATIENCE));
        // What fetched them could have left a link there.
        if packages.canonicalize().is_ok_and(|real| real == packages) {
            job.policy.grant(packages.clone(), Access::Read);
        }
        Work::Plain(job.into(), String::new())
    }
}

impl Fetched {
    pub fn note(&self) -> String {
        format!("fetched from {}, which is closed again", self.hosts.join(", "))
    }
}
