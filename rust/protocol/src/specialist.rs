//! The specialists: second opinions from the same model, with other instructions and no tools.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Specialist {
    ResearchPlanner,
    DataQualityReviewer,
    CohortReviewer,
    StatisticsReviewer,
    ReproducibilityReviewer,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct ListedSpecialist {
    pub id: Specialist,
    pub title: &'static str,
    pub description: &'static str,
}

impl Specialist {
    pub const ALL: [Self; 5] = [
        Self::ResearchPlanner,
        Self::DataQualityReviewer,
        Self::CohortReviewer,
        Self::StatisticsReviewer,
        Self::ReproducibilityReviewer,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::ResearchPlanner => "research-planner",
            Self::DataQualityReviewer => "data-quality-reviewer",
            Self::CohortReviewer => "cohort-reviewer",
            Self::StatisticsReviewer => "statistics-reviewer",
            Self::ReproducibilityReviewer => "reproducibility-reviewer",
        }
    }

    /// By its name, or its first word, in any case and with any separator.
    pub fn named(text: &str) -> Option<Self> {
        let text = text.trim().to_lowercase().replace(['_', ' '], "-");
        let is_meant = |name: &str| {
            name == text || name.rsplit_once('-').is_some_and(|(subject, _)| subject == text)
        };
        Self::ALL.into_iter().find(|specialist| is_meant(specialist.name()))
    }

    pub fn title(self) -> &'static str {
        self.listed().title
    }

    pub fn listed(self) -> ListedSpecialist {
        let (title, description) = match self {
            Self::ResearchPlanner => {
                ("Research planner", "Turns a question into a study design and steps")
            }
            Self::DataQualityReviewer => {
                ("Data quality reviewer", "Looks for gaps, duplicates and impossible values")
            }
            Self::CohortReviewer => {
                ("Cohort reviewer", "Checks who is included, the index date and the time windows")
            }
            Self::StatisticsReviewer => {
                ("Statistics reviewer", "Checks the method, its assumptions and the conclusions")
            }
            Self::ReproducibilityReviewer => {
                ("Reproducibility reviewer", "Checks that someone else could get the same result")
            }
        };
        ListedSpecialist { id: self, title, description }
    }
}
