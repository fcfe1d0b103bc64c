//! The four ways to come by a [`Skill`], each with its checks, and the approval of one.

use std::path::{Component, Path, PathBuf};

use heartwood_project::Text;
use heartwood_project::files::ProjectPath;
use heartwood_project::{Approval, Project};
use heartwood_protocol::skills::{Script, SkillIdentity, SkillOrigin, SkillReview};
use heartwood_protocol::{Code, Diagnostic, Digest, Result};

use crate::catalog::{Claims, Entry};
use crate::definition::{Definition, is_name};
use crate::registry::Source;
use crate::repository::Repository;
use crate::tree::{Tree, TreeBuilder};
use crate::{archive, folder};

const SHOWN_SCRIPT_BYTES: usize = 1 << 20;

type Files = &'static [(&'static str, &'static [u8])];
const BUNDLED: &[Files] = include!(concat!(env!("OUT_DIR"), "/bundled.rs"));

/// A Skill whose content has passed every check that its origin calls for.
pub struct Skill {
    tree: Tree,
    definition: Definition,
    provenance: Provenance,
}

enum Provenance {
    Bundled,
    /// `folder` is unknown once it is installed.
    Local {
        folder: Option<String>,
    },
    Signed {
        source: String,
        built_from: Option<(String, String)>,
        for_controlled_data: bool,
    },
}

/// A Skill with the very digest that the researcher was shown.
pub struct Approved(Skill);

impl Skill {
    pub fn bundled() -> impl Iterator<Item = Self> {
        let read = |files: Files| {
            let mut tree = TreeBuilder::default();
            files
                .iter()
                .try_for_each(|(path, content)| tree.add(path, false, |_| Ok(content.to_vec())))?;
            Self::new(tree.finish(), "", Provenance::Bundled)
        };
        BUNDLED.iter().map(move |files| read(files).expect("a test reads every bundled Skill"))
    }

    pub(crate) fn local(project: &Project, path: &str) -> Result<Self> {
        let typed = project.typed_path(path);
        let resolved = ProjectPath::resolve(project.root(), &typed.to_string_lossy()).map_err(|error| Diagnostic {
            hint: "copy the Skill's folder into the project, outside `.heartwood`, and name the copy".to_owned(),
            ..error
        })?;
        let path = resolved.as_str();
        let below = match path.rsplit_once('/').unwrap_or((".", path)) {
            (parent, name) if name.eq_ignore_ascii_case("SKILL.md") => parent,
            _ => path,
        };
        if let Some(data) = project.overlapping_data(&project.root().join(below))?.first() {
            return Err(Code::BadSkill.says(
                format!("`{below}` holds or lies in the controlled data `{}`", data.name),
                "the model reads a Skill, so keep its folder apart from the data",
            ));
        }
        let name = below.rsplit('/').next().unwrap_or_default();
        let provenance = Provenance::Local { folder: Some(below.to_owned()) };
        let skill =
            folder::read(project.root(), below).and_then(|tree| Self::new(tree, name, provenance));
        let skill = skill.map_err(|error| Diagnostic {
            message: format!("`{below}` cannot be a Skill: {}", error.message),
            ..error
        })?;
        let folder = Path::new(below).components().filter(|it| *it != Component::CurDir);
        let folder = PathBuf::from_iter(folder);
        project.require_unheld(skill.paths().map(|file| folder.join(file)))?;
        Ok(skill)
    }

    pub(crate) fn signed(repository: &Repository, entry: &Entry, source: &Source) -> Result<Self> {
        let Claims { name, files, .. } = &entry.claims;
        let unlike = |why: &str| {
            Code::BadPackage.says(
                format!(
                    "the package `{name}` from `{}` is not as its catalog says: {why}",
                    source.id
                ),
                "nothing was installed; tell whoever publishes it",
            )
        };
        let tree = archive::unpack(&repository.archive(entry)?, name, files)
            .map_err(|error| unlike(&error.message))?;
        if let Some(file) = files.iter().find(|file| !tree.manifest().any(|own| own == *file)) {
            return Err(unlike(&format!("`{}` is missing, or has other content", file.path)));
        }
        let provenance = Provenance::signed(source, entry, tree.digest());
        let skill = Self::new(tree, name, provenance).map_err(|error| unlike(&error.message))?;
        match Claims::of(&skill.tree, &skill.definition)?.difference(&entry.claims) {
            Some(field) => Err(unlike(&format!("its files and the catalog differ in `{field}`"))),
            None => Ok(skill),
        }
    }

    /// The project's copy, if that is still what was approved. `signed` is its source, and the
    /// entry that has its name now.
    pub(crate) fn installed(
        store: &Path,
        approval: &Approval,
        signed: Option<(&Source, &Entry)>,
    ) -> Result<Self> {
        let Approval { name, tree_sha256, .. } = approval;
        let tree =
            folder::read(store, tree_sha256.hex()).ok().filter(|tree| tree.digest() == tree_sha256);
        let tree = tree.ok_or_else(|| {
            Code::SkillChanged.says(
                format!("the Skill `{name}` has changed or gone since you approved it"),
                "install it again, or remove it",
            )
        })?;
        let provenance = match signed {
            Some((source, entry)) => Provenance::signed(source, entry, tree_sha256),
            None => Provenance::Local { folder: None },
        };
        Self::new(tree, name, provenance)
    }

    fn new(tree: Tree, folder: &str, provenance: Provenance) -> Result<Self> {
        Definition::read(&tree, folder).map(|definition| Self { tree, definition, provenance })
    }

    pub fn name(&self) -> &str {
        &self.definition.name
    }

    /// On one line.
    pub fn description(&self) -> &str {
        &self.definition.description
    }

    pub fn instructions(&self) -> &str {
        &self.definition.body
    }

    pub fn digest(&self) -> &Digest {
        self.tree.digest()
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.tree.manifest().map(|file| file.path.as_str())
    }

    pub fn origin(&self) -> SkillOrigin {
        match self.provenance {
            Provenance::Bundled => SkillOrigin::Bundled,
            Provenance::Local { .. } => SkillOrigin::Local,
            Provenance::Signed { .. } => SkillOrigin::Signed,
        }
    }

    /// The id of its signed source.
    pub fn source(&self) -> Option<&str> {
        if let Provenance::Signed { source, .. } = &self.provenance { Some(source) } else { None }
    }

    pub fn identity(&self) -> SkillIdentity {
        let (name, source) = (self.name().to_owned(), self.source().map(str::to_owned));
        SkillIdentity { name, tree_sha256: self.digest().clone(), origin: self.origin(), source }
    }

    pub fn is_for_controlled_data(&self) -> bool {
        matches!(self.provenance, Provenance::Signed { for_controlled_data: true, .. })
    }

    pub(crate) fn platforms(&self) -> &[String] {
        self.definition.declared.platforms.as_deref().unwrap_or_default()
    }

    pub(crate) fn version(&self) -> Option<String> {
        self.definition.own("version")
    }

    /// Makes `folder/<name>` a copy of it, for actions to read.
    pub fn stage(&self, folder: &Path) -> Result<()> {
        if folder::read(folder, self.name()).is_ok_and(|copy| copy.digest() == self.digest()) {
            return Ok(());
        }
        let copy = folder.join(self.name());
        let staged = folder::remove(&copy).and_then(|()| folder::write(&self.tree, &copy, false));
        staged.map_err(heartwood_project::private::storage("write", &copy))
    }

    /// Takes away the copy that [`Self::stage`] made.
    pub fn unstage(folder: &Path, name: &str) -> Result<()> {
        let copy = folder.join(name);
        let removed = if is_name(name) { folder::remove(&copy) } else { Ok(()) };
        removed.map_err(heartwood_project::private::storage("remove", &copy))
    }

    /// `shown` is a digest, with or without `sha256:`.
    pub fn approve(self, shown: &str) -> Result<Approved> {
        if Digest::typed(shown).as_ref() == Some(self.digest()) {
            return Ok(Approved(self));
        }
        Err(Code::SkillChanged.says(
            format!(
                "the Skill `{}` does not have the digest that you approved, so it \
                 was not installed",
                self.name()
            ),
            "inspect it again, and approve what it holds now",
        ))
    }

    pub(crate) fn review(&self) -> SkillReview {
        let Definition { name, description, license, compatibility, declared, body, .. } =
            &self.definition;
        let (source, built_from) = match &self.provenance {
            Provenance::Bundled => (None, None),
            Provenance::Local { folder } => (folder.clone(), None),
            Provenance::Signed { source, built_from, .. } => {
                (Some(source.clone()), built_from.clone())
            }
        };
        let (source_repository, source_revision) = built_from.unzip();
        SkillReview {
            name: name.clone(),
            description: description.clone(),
            version: self.version(),
            license: license.clone(),
            compatibility: compatibility.clone(),
            origin: self.origin(),
            source,
            source_repository,
            source_revision,
            declared: declared.clone(),
            controlled_data_approved: self.is_for_controlled_data(),
            tree_sha256: self.digest().clone(),
            files: self.tree.manifest().cloned().collect(),
            instructions: body.clone(),
            scripts: self.scripts(),
            warnings: if self.origin() == SkillOrigin::Local {
                self.warnings()
            } else {
                Vec::new()
            },
            is_installed: false,
        }
    }

    fn scripts(&self) -> Vec<Script> {
        let mut room = SHOWN_SCRIPT_BYTES;
        let scripts =
            self.tree.files().filter(|(file, _)| file.role == "script" || file.executable);
        let shown = scripts.map(|(file, content)| {
            let fits = room.checked_sub(content.len()).map(|left| room = left).is_some();
            let text = fits.then(|| Text::decode(content)).flatten().map(|text| text.content);
            Script { path: file.path.clone(), text }
        });
        shown.collect()
    }

    /// What would keep it out of a catalog, and here does nothing.
    fn warnings(&self) -> Vec<String> {
        let (definition, declared) = (&self.definition, &self.definition.declared);
        let claims_approval =
            definition.own("controlled-data").is_some_and(|claim| claim != "not-approved");
        let inert = [
            (
                definition.has_inline_shell(),
                "has inline shell, which other agents run on loading; here it is only text",
            ),
            (definition.has_mcp_servers, "brings an MCP server, which is never started"),
            (
                declared.tools.iter().flatten().any(|tool| tool != "terminal"),
                "names tools to be allowed unasked; here every action is reviewed as usual",
            ),
            (
                declared.requires_network == Some(true),
                "needs the network, which installing it does not allow",
            ),
            (
                claims_approval,
                "claims approval for controlled data, which only the deployment can give",
            ),
        ];
        let inert = inert.into_iter().filter(|(is_so, _)| *is_so).map(|(_, what)| what.to_owned());
        let strays = self.tree.manifest().filter(|file| file.executable && file.role != "script");
        let strays: Vec<_> = strays.map(|file| file.path.as_str()).collect();
        let strays = (!strays.is_empty())
            .then(|| format!("has executables outside `scripts/`: {:.200}", strays.join(", ")));
        inert
            .chain(definition.faults.iter().cloned())
            .chain(strays)
            .map(|what| format!("It {what}."))
            .collect()
    }
}

impl Provenance {
    fn signed(source: &Source, entry: &Entry, digest: &Digest) -> Self {
        let entry = Some(entry).filter(|entry| entry.claims.tree_sha256 == digest.hex());
        Self::Signed {
            source: source.id.clone(),
            built_from: entry.and_then(|entry| {
                entry.source_repository.clone().zip(entry.source_revision.clone())
            }),
            for_controlled_data: source.approved_for_controlled_data.contains(digest),
        }
    }
}

impl Approved {
    pub fn skill(&self) -> &Skill {
        &self.0
    }

    pub(crate) fn tree(&self) -> &Tree {
        &self.0.tree
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_bundled_skill_could_stand_in_a_catalog() {
        let claims = |skill: Skill| Claims::of(&skill.tree, &skill.definition).unwrap().name;
        let names: Vec<_> = Skill::bundled().map(claims).collect();
        assert_eq!(
            names.join(" "),
            "baseline-model omop-cohort-sql omop-cohort-summary table-one table-profile"
        );
    }
}
