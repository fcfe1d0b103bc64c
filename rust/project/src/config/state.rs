//! The project folder and the life of its `.heartwood/`: absent, foreign, or confirmed.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use heartwood_protocol::{Code, Diagnostic, Digest, Result, STATE_DIR, random_hex};
use rustix::fs::Access;

use crate::config::trust::{self, Trust};
use crate::config::{past, settings};
use crate::disk::boundary;
use crate::disk::private::{Kind, ensure_folder, present, storage, write_private};
use crate::{ModelSettings, PythonState, Settings, User};

const FOLDERS: [&str; 7] = ["sessions", "models", "skills", "audit", "runtime", "logs", "cache"];
const IGNORE_ALL: &str = "*\n";
pub(crate) const STATE_ID: &str = "audit/state-id";

#[derive(Clone, Debug)]
pub struct Project {
    root: PathBuf,
    state: PathBuf,
    pub(crate) user: User,
}

#[derive(Debug)]
pub enum Standing {
    /// There is no `.heartwood/`.
    New,
    /// The Python Heartwood's state is here.
    Python(PythonState),
    /// This user has not confirmed the state here, or not the endpoint that it names now.
    Unconfirmed(Settings),
    Confirmed(Settings),
}

impl Project {
    /// The project that is exactly the current folder.
    pub fn here() -> Result<Self> {
        Self::at(Path::new("."), User::from_environment()?)
    }

    pub fn at(folder: &Path, user: User) -> Result<Self> {
        let root = folder.canonicalize().map_err(storage("open the folder", folder))?;
        boundary::refuse_broad(&root, &user)?;
        boundary::refuse_inside_another(&root, &user)?;
        let project = Self { state: root.join(STATE_DIR), root, user };
        project.refuse_unsafe_state()?;
        Ok(project)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn state(&self) -> &Path {
        &self.state
    }

    /// Tells this project's folders from others' outside it, and gives nothing of its path away.
    pub fn tag(&self) -> String {
        Digest::of_path(&self.root).hex()[..10].to_owned()
    }

    /// Where a path that the researcher typed leads. No shell has expanded `~` in a page.
    pub fn typed_path(&self, path: impl AsRef<Path>) -> PathBuf {
        let home = path.as_ref().strip_prefix("~").ok().zip(self.user.homes.first());
        home.map_or_else(|| self.root.join(&path), |(rest, home)| home.join(rest))
    }

    pub fn user(&self) -> &User {
        &self.user
    }

    /// Where the user's own notes are kept.
    pub fn user_state(&self) -> Option<&Path> {
        self.user.state.as_deref()
    }

    /// A sentence to show if the project lies on storage that does not last.
    pub fn durability_warning(&self) -> Option<String> {
        let storage = boundary::impermanence(&self.root, &self.user)?;
        Some(format!(
            "This folder is on {storage}, which is not durable: results and records kept here \
             can be deleted without notice."
        ))
    }

    pub fn standing(&self) -> Result<Standing> {
        if !present(&self.state, Kind::Folder)? {
            return Ok(Standing::New);
        }
        let text = settings::read(&self.settings_file())?;
        if let Some(python) = PythonState::recognise(&self.state, &text) {
            return Ok(Standing::Python(python));
        }
        let settings = Settings::parse(&text, &self.settings_file())?;
        let confirmed = self.trust()?.is_some_and(|trust| {
            let accepted =
                |model: &ModelSettings| trust.endpoints.contains(&model.base_url.to_string());
            settings.model.as_ref().is_none_or(accepted)
        });
        Ok(if confirmed { Standing::Confirmed(settings) } else { Standing::Unconfirmed(settings) })
    }

    /// The settings as they are on disk now, provided that the user has confirmed them.
    pub fn settings(&self) -> Result<Settings> {
        match self.standing()? {
            Standing::Confirmed(settings) => Ok(settings),
            other => Err(other.obstacle().expect("only a confirmed project has no obstacle")),
        }
    }

    /// Refuses a folder that holds no records of ours. Reading them needs no confirmation.
    pub fn require_records(&self) -> Result<()> {
        match self.standing() {
            Ok(standing @ (Standing::New | Standing::Python(_))) => {
                let mut error = standing.obstacle().expect("neither is confirmed");
                if let (Standing::New, Some(at)) = (&standing, past::last_noted(self)) {
                    error.message = format!(
                        "this folder had a record at {at}, and its .heartwood has since been moved or removed"
                    );
                    error.hint =
                        "put it back if you can, or run `heartwood setup` to start a new one"
                            .to_owned();
                }
                Err(error)
            }
            // A slip in the settings must not stand between anyone and the evidence.
            Ok(_) | Err(_) => Ok(()),
        }
    }

    /// The value drawn when this user confirmed this state folder.
    pub fn confirmation(&self) -> Result<String> {
        match self.trust()? {
            Some(trust) => Ok(trust.confirmation),
            None => Err(self.standing()?.obstacle().unwrap_or_else(|| unconfirmed(None))),
        }
    }

    /// Where the copies for undo are kept. The name is one that no folder can have come with, since
    /// an undo writes whatever the file says. The copies from before a move are taken over, and any
    /// other such file is removed.
    pub fn undo_file(&self) -> Result<PathBuf> {
        let name_for = |confirmation: &str| format!("undo-{confirmation}.sqlite3");
        let (cache, name) = (self.state.join("cache"), name_for(&self.confirmation()?));
        let entries = fs::read_dir(&cache).into_iter().flatten().flatten();
        let others = entries
            .filter_map(|entry| entry.file_name().into_string().ok())
            .filter(|other| other.starts_with("undo-") && !other.starts_with(&name));
        let others = Vec::from_iter(others);
        let former = if others.is_empty() { Vec::new() } else { self.former_places()? };
        for other in others {
            // The store's journal and marks are named after it.
            let ending = |former: &Trust| other.strip_prefix(&name_for(&former.confirmation));
            let file = cache.join(&other);
            match former.iter().find_map(ending) {
                Some(ending) => fs::rename(&file, cache.join(name.clone() + ending))
                    .map_err(storage("rename", &file))?,
                None => drop(fs::remove_file(file)),
            }
        }
        Ok(cache.join(name))
    }

    /// Where this user confirmed this state folder, and where it is no longer. A copy has none.
    fn former_places(&self) -> Result<Vec<Trust>> {
        let own = state_id(&self.state)?;
        let is_left = |trust: &Trust| self.has_twin_at(&trust.root).is_ok_and(|twin| !twin);
        let same = trust::all(&self.user)?.filter(|trust| Some(&trust.state_id) == own.as_ref());
        Ok(same.filter(is_left).collect())
    }

    /// Whether another folder, at `root`, has the same state, so that one is a copy of the other.
    pub(crate) fn has_twin_at(&self, root: &str) -> Result<bool> {
        let root = Path::new(root);
        Ok(state_id(&root.join(STATE_DIR))? == state_id(&self.state)?
            && root.canonicalize().is_ok_and(|real| real != self.root))
    }

    /// Checks, without writing, what [`Self::confirm`] would refuse.
    pub fn refuse_inner_projects(&self) -> Result<()> {
        boundary::refuse_around_another(&self.root, &trust::known_projects(&self.user)?)
    }

    /// Makes this folder a project that the user trusts; [`Self::choose_model`] adds its endpoint.
    /// Returns where the Python Heartwood's state went, if there was any.
    pub fn confirm(&self) -> Result<Option<PathBuf>> {
        let standing = self.standing()?;
        self.refuse_inner_projects()?;
        // Both places must take a write, or a failure would leave half of a project behind.
        rustix::fs::access(&self.root, Access::WRITE_OK)
            .map_err(|error| storage("write in", &self.root)(error.into()))?;
        trust::ensure_writable(&self.user)?;
        let has_past = !matches!(standing, Standing::New | Standing::Python(_));
        if !has_past {
            past::set_aside(self)?;
        }
        let aside = match standing {
            Standing::Python(_) => Some(PythonState::set_aside(&self.state)?),
            _ => None,
        };
        self.ensure_layout()?;
        // One that came with the folder may ignore nothing.
        write_private(&self.state.join(".gitignore"), IGNORE_ALL.as_bytes())?;
        if self.trust()?.is_none() {
            let trust = Trust {
                version: 1,
                root: self.root.to_string_lossy().into_owned(),
                state_id: self.ensure_state_id()?,
                confirmation: random_hex(16),
                endpoints: Vec::new(),
                review: Default::default(),
                permissions: Vec::new(),
                saved_key: None,
                discarded_keys: Vec::new(),
                skills: Vec::new(),
                unattended: Default::default(),
                engine: Default::default(),
                has_guarded_past: !has_past,
            };
            self.inherit_restrictions(&trust.state_id)?;
            trust.write(&self.root, &self.user)?;
        }
        Ok(aside)
    }

    /// Stores a model that the user chose, which also confirms its endpoint and no other.
    pub fn choose_model(&self, model: &ModelSettings) -> Result<()> {
        // Both endpoints stand while the settings change, so a crash leaves a usable project.
        self.update_trust(|trust| trust.endpoints.insert(0, model.base_url.to_string()))?;
        settings::store_model(&self.settings_file(), model)?;
        self.update_trust(|trust| trust.endpoints.truncate(1))
    }

    /// `None` is the registry's default.
    pub fn choose_signer(&self, profile: Option<&str>) -> Result<()> {
        settings::store_signer(&self.settings_file(), profile)
    }

    pub(crate) fn update_trust(&self, update: impl FnOnce(&mut Trust)) -> Result<()> {
        let mut trust = self.trust()?.ok_or_else(|| unconfirmed(None))?;
        update(&mut trust);
        trust.write(&self.root, &self.user)
    }

    /// Makes whatever is missing from the state folder, and closes it to other users.
    pub fn ensure_layout(&self) -> Result<()> {
        ensure_folder(&self.state)?;
        for (name, content) in [(".gitignore", IGNORE_ALL), (settings::FILE, settings::TEMPLATE)] {
            let file = self.state.join(name);
            if !present(&file, Kind::File)? {
                write_private(&file, content.as_bytes())?;
            }
        }
        FOLDERS.iter().try_for_each(|name| ensure_folder(&self.state.join(name)))
    }

    fn refuse_unsafe_state(&self) -> Result<()> {
        if !present(&self.state, Kind::Folder)? {
            return Ok(());
        }
        let owner = fs::metadata(&self.state).map_err(storage("read", &self.state))?.uid();
        if owner != rustix::process::geteuid().as_raw() {
            return Err(Code::UnsafeState.says(
                format!("{} belongs to another user", self.state.display()),
                "a project's sessions are private to one person: work in a folder of your own, or verify a copy",
            ));
        }
        FOLDERS.iter().try_for_each(|name| present(&self.state.join(name), Kind::Folder).map(drop))
    }

    pub(crate) fn trust(&self) -> Result<Option<Trust>> {
        let state_id = state_id(&self.state)?;
        let trust = Trust::read(&self.root, &self.user)?;
        Ok(trust.filter(|trust| Some(&trust.state_id) == state_id.as_ref()))
    }

    fn ensure_state_id(&self) -> Result<String> {
        if let Some(id) = state_id(&self.state)? {
            return Ok(id);
        }
        let id = random_hex(16);
        write_private(&self.state.join(STATE_ID), id.as_bytes())?;
        Ok(id)
    }

    fn settings_file(&self) -> PathBuf {
        self.state.join(settings::FILE)
    }
}

impl Standing {
    /// What keeps work from starting here, unless the project is confirmed.
    pub fn obstacle(&self) -> Option<Diagnostic> {
        match self {
            Self::New => Some(Code::NotSetUp.says(
                "this folder is not a Heartwood project yet",
                "run `heartwood setup` to make it one",
            )),
            Self::Python(_) => Some(Code::PythonState.says(
                "this folder holds the state of the Python Heartwood, which has not been touched",
                "run `heartwood setup` to keep that state aside and carry its model choice over",
            )),
            Self::Unconfirmed(settings) => Some(unconfirmed(settings.model.as_ref())),
            Self::Confirmed(_) => None,
        }
    }
}

/// Drawn when a state folder is made, and carried along by every copy of it.
pub(crate) fn state_id(state: &Path) -> Result<Option<String>> {
    let file = state.join(STATE_ID);
    Ok(present(&file, Kind::File)?.then(|| fs::read_to_string(&file).ok()).flatten())
}

fn unconfirmed(model: Option<&ModelSettings>) -> Diagnostic {
    let address = model.and_then(|model| model.base_url.address());
    let consequence = address.map(|address| format!(", which send your work to {address}"));
    Code::Unconfirmed.says(
        format!(
            "you have not confirmed the settings in this folder{}",
            consequence.unwrap_or_default()
        ),
        "run `heartwood setup` to see them and confirm them",
    )
}
