//! Which model services the deployment allows, and what it supplies for each.
//!
//! A [`Grant`] can be made only here, and nothing is sent to a model without one.

use std::path::PathBuf;

use heartwood_protocol::engine::SUBSCRIPTION_MODELS;
use heartwood_protocol::{
    Api, Code, Diagnostic, ModelChoice, ModelSource, Offer, Platform, Result, RouteRule,
    ServiceChoice,
};
use serde::Deserialize;

use crate::config::deployment::Deployment;
use crate::{Endpoint, ModelSettings, Project, has_session_bus};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct ModelRules {
    unlisted: Option<Unlisted>,
    keyring: Option<bool>,
    downloads: Option<bool>,
    researcher_approval: Option<ResearcherApproval>,
    routes: Option<Vec<Listed>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Unlisted {
    Deny,
    Loopback,
    Allow,
}

/// Which routes a researcher may declare fit for controlled data.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum ResearcherApproval {
    None,
    Local,
    Any,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Written")]
struct Listed {
    service: Service,
    supply: Supply,
    is_for_controlled_data: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    source: ModelSource,
    base_url: Option<Endpoint>,
    api: Option<Api>,
    key_file: Option<PathBuf>,
    key_command: Option<Vec<String>>,
    #[serde(default)]
    platform_isolated: bool,
    #[serde(default)]
    controlled_data: bool,
}

/// A model service, whichever of its models is meant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Service {
    pub source: ModelSource,
    pub base_url: Endpoint,
    pub api: Api,
}

/// What the deployment does about a route's credential.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Supply {
    pub key_file: Option<PathBuf>,
    /// Never empty.
    pub key_command: Option<Vec<String>>,
    pub is_platform_isolated: bool,
}

/// The policy's leave to use a service, as it was just now.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Grant {
    pub service: Service,
    pub rule: RouteRule,
    pub supply: Supply,
    pub may_remember: bool,
    /// The keyring's entry for it, if the researcher saved a key that may be used.
    pub saved_as: Option<String>,
    /// It is a ChatGPT account's, and OpenHands holds a credential.
    pub is_signed_in: bool,
}

impl TryFrom<Written> for Listed {
    type Error = &'static str;

    fn try_from(route: Written) -> Result<Self, Self::Error> {
        let Written {
            source,
            base_url,
            api,
            key_file,
            key_command,
            platform_isolated,
            controlled_data,
        } = route;
        let has_details = base_url.is_some()
            || api.is_some()
            || key_file.is_some()
            || key_command.is_some()
            || platform_isolated;
        if source == ModelSource::Heartwood && has_details {
            return Err("a `heartwood` route has nothing but its `source` and `controlled_data`");
        }
        let has_more = api.is_some()
            || key_file.is_some()
            || key_command.is_some()
            || platform_isolated
            || controlled_data;
        if source == ModelSource::OpenaiSubscription && has_more {
            return Err(
                "an `openai-subscription` route has only `source` and `base_url`, and never suits controlled data",
            );
        }
        let base_url = base_url
            .or_else(|| own_address(source))
            .ok_or("a `custom` route needs a `base_url`")?;
        if key_file.as_ref().is_some_and(|file| !file.is_absolute()) {
            return Err("`key_file` must be a full path");
        }
        if key_command
            .as_ref()
            .is_some_and(|words| !words.first().is_some_and(|first| first.starts_with('/')))
        {
            return Err("`key_command` must start with a program's full path");
        }
        if platform_isolated && (key_file.is_some() || key_command.is_some()) {
            return Err("a route whose key Heartwood fetches is not `platform_isolated`");
        }
        Ok(Self {
            service: Service { source, base_url, api: api.unwrap_or(source.api()) },
            supply: Supply { key_file, key_command, is_platform_isolated: platform_isolated },
            is_for_controlled_data: controlled_data,
        })
    }
}

impl Supply {
    pub fn has_key(&self) -> bool {
        *self != Self::default()
    }
}

fn own_address(source: ModelSource) -> Option<Endpoint> {
    match source {
        ModelSource::Heartwood => Some(Endpoint::default()),
        _ => source.address()?.parse().ok(),
    }
}

fn own_route(source: ModelSource) -> Option<Listed> {
    let service = Service { source, base_url: own_address(source)?, api: source.api() };
    Some(Listed { service, supply: Supply::default(), is_for_controlled_data: false })
}

impl Deployment {
    fn unlisted(&self) -> Unlisted {
        let is_closed = self.models.routes.is_some() || self.platform() == Platform::Carina;
        self.models.unlisted.unwrap_or(if is_closed { Unlisted::Deny } else { Unlisted::Allow })
    }

    /// Every route that has a fixed address, the operator's first.
    fn routes(&self) -> Vec<(Listed, RouteRule)> {
        let built_in = || {
            let sources = [ModelSource::StanfordAiApiGateway, ModelSource::Heartwood];
            sources
                .into_iter()
                .filter(|_| self.platform() == Platform::Carina)
                .filter_map(own_route)
                .collect()
        };
        let listed = self.models.routes.clone().unwrap_or_else(built_in);
        let named = ModelSource::ALL.into_iter().filter_map(own_route);
        let is_open = |own: &Listed| match self.unlisted() {
            Unlisted::Deny => false,
            Unlisted::Loopback => own.service.source == ModelSource::Heartwood,
            Unlisted::Allow => true,
        };
        let named: Vec<_> = named
            .filter(|own| is_open(own) && !listed.iter().any(|route| route.is(&own.service)))
            .collect();
        let listed = listed.into_iter().map(|route| (route, RouteRule::Listed));
        listed.chain(named.into_iter().map(|route| (route, RouteRule::Unlisted))).collect()
    }

    fn may_remember(&self, source: ModelSource, supply: &Supply) -> bool {
        let has_keyring = self.models.keyring.unwrap_or(self.platform() == Platform::Generic);
        has_keyring
            && source.takes_key()
            && source.address().is_some()
            && !supply.is_platform_isolated
    }

    pub fn offers(&self) -> Vec<Offer> {
        let offer = |source, base_url, supply: &Supply| Offer {
            source,
            base_url,
            is_key_supplied: supply.has_key(),
            may_remember: self.may_remember(source, supply) && has_session_bus(),
        };
        let fixed = self.routes().into_iter().map(|(Listed { service, supply, .. }, _)| {
            offer(service.source, service.base_url.address(), &supply)
        });
        let open = (self.unlisted() != Unlisted::Deny)
            .then(|| offer(ModelSource::Custom, None, &Supply::default()));
        fixed.chain(open).collect()
    }

    /// Whether the service is listed for controlled data, and whether it may be approved for it.
    pub(crate) fn data_terms(&self, service: &Service) -> (bool, bool) {
        let mut listed = self.models.routes.iter().flatten();
        let is_listed = listed.any(|route| route.is(service) && route.is_for_controlled_data);
        let may_declare = match self.models.researcher_approval {
            _ if service.source == ModelSource::OpenaiSubscription => false,
            Some(ResearcherApproval::None) => false,
            Some(ResearcherApproval::Any) => true,
            None if self.unlisted() == Unlisted::Allow => true,
            Some(ResearcherApproval::Local) | None => service.base_url.is_loopback(),
        };
        (is_listed, is_listed || may_declare)
    }

    pub fn allow_downloads(&self) -> Result<()> {
        self.models.downloads.unwrap_or(true).then_some(()).ok_or_else(|| {
            Code::Forbidden.says(
                "the policy here allows no model or runtime to be downloaded",
                "import a model with `heartwood models import`, or ask whoever administers Heartwood here",
            )
        })
    }

    fn forbidden(&self, what: &str) -> Diagnostic {
        let name = |offer: Offer| match offer.base_url {
            Some(address) => format!("`{}` at {address}", offer.source.name()),
            None if offer.source == ModelSource::Heartwood => "`heartwood`".to_owned(),
            None if self.unlisted() == Unlisted::Loopback => "`custom` on this computer".to_owned(),
            None => "`custom` at any address".to_owned(),
        };
        let allowed: Vec<_> = self.offers().into_iter().map(name).collect();
        let hint = match allowed.is_empty() {
            true => "it allows no model: ask whoever administers Heartwood here".to_owned(),
            false => format!("connect a model that it allows: {}", allowed.join(", ")),
        };
        Code::Forbidden.says(format!("the policy here does not allow {what}"), hint)
    }
}

impl Listed {
    fn is(&self, service: &Service) -> bool {
        (self.service.source, &self.service.base_url) == (service.source, &service.base_url)
    }
}

impl Project {
    pub fn deployment(&self) -> Result<Deployment> {
        Deployment::load(&self.user, self.root())
    }

    pub fn grant(&self, service: Service) -> Result<Grant> {
        let policy = self.deployment()?;
        let is_open = service.source == ModelSource::Custom
            && match policy.unlisted() {
                Unlisted::Deny => false,
                Unlisted::Loopback => service.base_url.is_loopback(),
                Unlisted::Allow => true,
            };
        let (supply, rule) = match policy.routes().into_iter().find(|(route, _)| route.is(&service))
        {
            Some((route, rule)) => (route.supply, rule),
            None if is_open => (Supply::default(), RouteRule::Unlisted),
            None => {
                let place = service.base_url.address().map(|address| format!(" at {address}"));
                return Err(policy.forbidden(&format!(
                    "`{}`{}",
                    service.source.name(),
                    place.unwrap_or_default()
                )));
            }
        };
        let may_remember = policy.may_remember(service.source, &supply);
        let saved = if may_remember { self.saved_key()? } else { None };
        let saved_as = saved.filter(|account| *account == self.keyring_account(&service));
        let is_signed_in = service.source == ModelSource::OpenaiSubscription && self.is_signed_in();
        Ok(Grant { service, rule, supply, may_remember, saved_as, is_signed_in })
    }

    /// Fills in what the choice leaves to the source or the policy.
    pub fn choose_service(&self, choice: &ServiceChoice) -> Result<Grant> {
        let (policy, source) = (self.deployment()?, choice.source);
        if source == ModelSource::Heartwood
            && (choice.base_url.is_some() || choice.api.is_some_and(|api| api != source.api()))
        {
            return Err(Code::BadRoute.says(
                "a model that Heartwood runs has no address, and no other API",
                "leave them out, or connect your own server as `custom`",
            ));
        }
        let given = choice.base_url.as_deref().map(str::parse::<Endpoint>).transpose().map_err(
            |error| {
                Code::BadRoute.says(
                    error.to_string(),
                    "give the service's base URL, such as http://127.0.0.1:8080/v1",
                )
            },
        )?;
        let mut known = policy.routes().into_iter().map(|(route, _)| route.service);
        let known = known.find(|known| {
            known.source == source && given.as_ref().is_none_or(|given| *given == known.base_url)
        });
        let mut service = match (known, given) {
            (Some(known), _) => known,
            // Its newest models take tools on chat completions only if they are kept from reasoning.
            (None, Some(base_url))
                if base_url.is_azure_openai() && source.api() != Api::Messages =>
            {
                Service { source, base_url, api: Api::Responses }
            }
            (None, Some(base_url)) => Service { source, base_url, api: source.api() },
            (None, None)
                if source == ModelSource::Custom && policy.unlisted() != Unlisted::Deny =>
            {
                return Err(Code::BadRoute.says(
                    "a `custom` model needs an address",
                    "give the service's base URL, such as http://127.0.0.1:8080/v1",
                ));
            }
            (None, None) => return Err(policy.forbidden(&format!("`{}`", source.name()))),
        };
        service.api = choice.api.unwrap_or(service.api);
        self.grant(service)
    }

    /// Checks a choice, writing nothing. `remember` says that its key is to be saved.
    pub fn check_model(
        &self,
        choice: &ModelChoice,
        remember: bool,
    ) -> Result<(ModelSettings, Grant)> {
        let ModelChoice { source, base_url, api, .. } = choice.clone();
        let grant = self.choose_service(&ServiceChoice { source, base_url, api })?;
        if source == ModelSource::OpenaiSubscription {
            let models = SUBSCRIPTION_MODELS.split_whitespace();
            if grant.service.api != source.api() || !models.clone().any(|id| id == choice.id.trim())
            {
                return Err(Code::BadRoute.says(
                    "a ChatGPT account takes only some models, and no other API",
                    format!("choose one of {}", models.collect::<Vec<_>>().join(", ")),
                ));
            }
        }
        if remember && !grant.may_remember {
            let why = match source {
                ModelSource::Custom => "a `custom` service's key is never saved",
                ModelSource::Heartwood => "a model that Heartwood runs has no key to save",
                _ => "the policy here allows no key to be saved for this service",
            };
            return Err(Code::NoKeyring.says(
                why,
                format!(
                    "connect without saving it, and set {} or enter it when asked",
                    source.key_variable()
                ),
            ));
        }
        Ok((ModelSettings::new(grant.service.clone(), choice)?, grant))
    }
}
