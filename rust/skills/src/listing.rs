//! What is installed, what is on offer, and how each source stands. It waits for no network.

use heartwood_project::Approval;
use heartwood_protocol::Result;
use heartwood_protocol::skills::{ListedSkill, SkillOrigin, SkillSource, Skills};

use crate::catalog::{self, Entry};
use crate::definition::one_line;
use crate::library::unreplaced;
use crate::registry::{self, Source};
use crate::{Library, Reach, Skill};

impl Library<'_> {
    pub fn list(&self) -> Result<Skills> {
        let (approvals, mut skills) = (self.0.approvals()?, Skills::default());
        skills.installed.extend(unreplaced(&approvals).map(|skill| listed(&skill)));
        skills.installed.extend(approvals.iter().map(|approval| self.installed(approval)));
        skills.installed.sort_by(|a, b| a.name.cmp(&b.name));

        let sources = registry::sources(self.0.user()).unwrap_or_else(|error| {
            skills.problem = Some(error);
            Vec::new()
        });
        for source in sources {
            let memory = self.consult(&source, Reach::Offline);
            let catalog =
                memory.as_ref().map_err(Clone::clone).and_then(|memory| memory.current(&source));
            let is_installed = |offer: &ListedSkill| {
                approvals.iter().any(|held| {
                    held.tree_sha256 == offer.tree_sha256 && held.source == offer.source
                })
            };
            let offers = catalog
                .iter()
                .flat_map(|catalog| &catalog.entries)
                .filter_map(|entry| self.offer(entry, &source));
            skills.available.extend(offers.filter(|offer| !is_installed(offer)));
            let (expires, problem) = memory
                .as_ref()
                .map(|memory| (memory.expires, memory.problem.clone()))
                .unwrap_or_default();
            skills.sources.push(SkillSource {
                location: source.location(),
                expires_at: expires
                    .and_then(|time| jiff::Timestamp::from_second(time).ok())
                    .map(|time| time.to_string()),
                problem: problem.or(catalog.err()),
                id: source.id,
            });
        }
        Ok(skills)
    }

    fn installed(&self, approval: &Approval) -> ListedSkill {
        self.admit(approval, Reach::Offline).map(|skill| listed(&skill)).unwrap_or_else(|problem| {
            ListedSkill {
                name: approval.name.clone(),
                description: String::new(),
                version: None,
                origin: approval.identity().origin,
                source: approval.source.clone(),
                tree_sha256: approval.tree_sha256.clone(),
                problem: Some(problem),
            }
        })
    }

    fn offer(&self, entry: &Entry, source: &Source) -> Option<ListedSkill> {
        Some(ListedSkill {
            name: entry.claims.name.clone(),
            description: one_line(&entry.claims.description),
            version: Some(entry.claims.policy.version.clone()),
            origin: SkillOrigin::Signed,
            source: Some(source.id.clone()),
            tree_sha256: catalog::digest(&entry.claims.tree_sha256)?,
            problem: self.refuse_entry(entry).err(),
        })
    }
}

fn listed(skill: &Skill) -> ListedSkill {
    ListedSkill {
        name: skill.name().to_owned(),
        description: skill.description().to_owned(),
        version: skill.version(),
        origin: skill.origin(),
        source: skill.source().map(str::to_owned),
        tree_sha256: skill.digest().clone(),
        problem: None,
    }
}
