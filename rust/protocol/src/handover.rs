//! What leaves a client's environment, and for where.
//!
//! The lists name what may pass. A list of what may not would miss the next platform's token.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};

use crate::{ModelSource, Platform, is_in};

/// What finds and configures the researcher's interpreters. None of it is a secret.
const FOR_ACTIONS: &str = "PATH HOME USER LOGNAME SHELL TMPDIR TZ LANG LANGUAGE LC_ALL LC_CTYPE \
    LC_COLLATE LC_MESSAGES LC_NUMERIC LC_TIME LD_LIBRARY_PATH LIBRARY_PATH CPATH PKG_CONFIG_PATH \
    VIRTUAL_ENV CONDA_PREFIX CONDA_DEFAULT_ENV CONDA_EXE MAMBA_ROOT_PREFIX PYENV_ROOT \
    PYENV_VERSION PYTHONPATH PYTHONHOME PYTHONUSERBASE PYTHONNOUSERSITE R_HOME R_LIBS R_LIBS_USER \
    R_LIBS_SITE JAVA_HOME SPARK_HOME PYSPARK_PYTHON MODULEPATH CUDA_HOME CUDA_VISIBLE_DEVICES \
    OMP_NUM_THREADS MKL_NUM_THREADS OPENBLAS_NUM_THREADS OPENBLAS_CORETYPE SSL_CERT_FILE \
    SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE PIP_INDEX_URL LOADEDMODULES JUPYTER_PATH \
    JUPYTER_DATA_DIR UV_PYTHON_INSTALL_DIR RENV_PATHS_CACHE RENV_PATHS_ROOT R_USER_CACHE_DIR \
    XDG_DATA_HOME XDG_CACHE_HOME PIP_CERT PIP_TRUSTED_HOST";

/// What else finds the user's runtimes, their model hub, their package index and their cluster.
const FOR_RUNTIMES: &str = "HF_ENDPOINT HF_HUB_DOWNLOAD_TIMEOUT \
    HEARTWOOD_CONDA_CHANNEL PIP_FIND_LINKS PIP_NO_INDEX SLURM_CONF SLURM_CONF_SERVER";

/// What finds a database, and logs in to it. Any of it may be a secret.
const FOR_DATABASES: &str = "HOME PGUSER PGPASSWORD PGPASSFILE PGSSLROOTCERT WORKSPACE_CDR \
    GOOGLE_APPLICATION_CREDENTIALS CLOUDSDK_CONFIG GOOGLE_PROJECT GOOGLE_CLOUD_PROJECT GCE_METADATA_HOST \
    BIGQUERY_EMULATOR_HOST";

/// What the service needs to find the user's folders, judge the project and reach the model.
const FOR_SERVICE: &str = "HEARTWOOD_SANDBOX HEARTWOOD_POLICY HEARTWOOD_CHECKPOINT_SIGNER_REGISTRY \
    HEARTWOOD_SKILL_SOURCES_FILE XDG_CONFIG_HOME DBUS_SESSION_BUS_ADDRESS XDG_RUNTIME_DIR \
    HOME TMPDIR SLURM_TMPDIR LOCAL_SCRATCH XDG_STATE_HOME XDG_DATA_HOME XDG_CACHE_HOME \
    LD_LIBRARY_PATH SSL_CERT_FILE SSL_CERT_DIR \
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy";

/// A service is of use only to clients that set these as its first client did.
const PROFILE: &str = "HEARTWOOD_SANDBOX HEARTWOOD_POLICY HEARTWOOD_SKILL_SOURCES_FILE";

/// Sent with a client's greeting. The service holds it in memory only.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Handover {
    environment: BTreeMap<String, String>,
    /// By the name of the variable that each is bound to.
    #[serde(serialize_with = "expose")]
    keys: BTreeMap<String, SecretString>,
    #[serde(default)]
    pub login: Login,
    #[serde(default)]
    entered: Option<Entered>,
    /// The sandbox tier, the policy, the sources of Skills and the platform that the client asks for.
    #[serde(default)]
    pub profile: Profile,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Entered {
    #[serde(serialize_with = "expose_one")]
    key: SecretString,
    /// What it was typed for. The settings may name another origin by the time it is used.
    origin: Option<String>,
}

/// A client's variables for databases.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Login(#[serde(serialize_with = "expose")] BTreeMap<String, SecretString>);

impl Login {
    pub fn get(&self, variable: &str) -> Option<&str> {
        self.0.get(variable).map(ExposeSecret::expose_secret)
    }

    /// The file that the variable names, or else the `usual` one in the home, if that is there.
    pub fn file(&self, variable: &str, usual: &str) -> Option<PathBuf> {
        let usual = || Some(Path::new(self.get("HOME")?).join(usual)).filter(|it| it.exists());
        self.get(variable).map(PathBuf::from).or_else(usual)
    }
}

pub type Profile = BTreeMap<String, String>;

impl Handover {
    pub fn from_environment(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        let variables: Vec<_> = variables.into_iter().collect();
        let mut handover = Self::default();
        // Each platform has a policy of its own.
        if let Ok(platform @ (Platform::Terra | Platform::Verily | Platform::Carina)) =
            Platform::detect(variables.clone())
        {
            handover.profile.insert(Platform::VARIABLE.to_owned(), platform.name().to_owned());
        }
        for (name, value) in variables {
            let (Ok(name), Ok(value)) = (name.into_string(), value.into_string()) else { continue };
            if is_in(FOR_DATABASES, &name) && !value.is_empty() {
                handover.login.0.insert(name.clone(), value.clone().into());
            }
            if ModelSource::ALL.iter().any(|source| source.key_variable() == name) {
                handover.keys.extend(pasted_key(&value).map(|key| (name, key)));
            } else if is_in(PROFILE, &name) && !value.is_empty() {
                handover.profile.insert(name, value);
            } else if is_in(FOR_ACTIONS, &name) || is_in(FOR_RUNTIMES, &name) {
                handover.environment.insert(name, value);
            }
        }
        handover
    }

    /// Without `origin`, it is for the service that the one request names.
    pub fn enter_key(&mut self, key: &str, origin: Option<String>) {
        self.entered = pasted_key(key).map(|key| Entered { key, origin });
    }

    pub fn drop_entered_key(&mut self) {
        self.entered = None;
    }

    pub fn drop_key(&mut self, source: ModelSource) {
        self.keys.remove(source.key_variable());
    }

    pub fn entered_key(&self, origin: &str) -> Option<&SecretString> {
        let is_for_it =
            |entered: &&Entered| entered.origin.as_ref().is_none_or(|own| own == origin);
        self.entered.as_ref().filter(is_for_it).map(|entered| &entered.key)
    }

    /// From the client's environment.
    pub fn key(&self, source: ModelSource) -> Option<&SecretString> {
        self.keys.get(source.key_variable()).filter(|_| source.takes_key())
    }

    /// The environment for actions, filtered here too because any program can be a client.
    pub fn action_environment(&self) -> BTreeMap<String, String> {
        let mut environment = self.environment.clone();
        environment.retain(|name, _| is_in(FOR_ACTIONS, name));
        environment.entry("PIP_INDEX_URL".to_owned()).and_modify(|url| *url = without_login(url));
        environment
    }

    /// What may be consulted to fetch and run a local model. The runtime itself gets less.
    pub fn runtime_environment(&self) -> BTreeMap<String, String> {
        self.environment.clone()
    }

    /// Without any key.
    pub fn for_runtimes(&self) -> Self {
        Self { environment: self.environment.clone(), ..Self::default() }
    }

    /// Without any model's key.
    pub fn for_databases(&self) -> Self {
        Self { login: self.login.clone(), ..self.for_runtimes() }
    }

    /// Whether a service that this client starts inherits the variable.
    pub fn service_inherits(name: &str) -> bool {
        is_in(FOR_SERVICE, name)
    }
}

/// A key as it was pasted or saved, white space and all. Blank means none.
pub fn pasted_key(text: &str) -> Option<SecretString> {
    let key = text.trim_start_matches('\u{feff}').trim();
    (!key.is_empty()).then(|| key.into())
}

/// The URL without the user name and password in it.
pub fn without_login(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.to_owned() };
    // A path may hold an `@`. A password should hold no `/`, but if one does, it is no port.
    let authority = rest.split('/').next().unwrap_or_default();
    let after_login = authority.rsplit('@').next().unwrap_or_default();
    let is_host = after_login
        .rsplit_once(':')
        .is_none_or(|(_, port)| port.parse::<u16>().is_ok() || port.ends_with(']'));
    let login = if is_host { authority } else { rest }.rfind('@').map_or(0, |at| at + 1);
    format!("{scheme}://{}", &rest[login..])
}

fn expose_one<S: Serializer>(key: &SecretString, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(key.expose_secret())
}

fn expose<S: Serializer>(keys: &BTreeMap<String, SecretString>, to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(keys.iter().map(|(name, key)| (name, key.expose_secret())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_handed_over_apart_from_the_environment_and_never_printed() {
        let variables = [
            ("PATH", "/bin"),
            ("HEARTWOOD_CUSTOM_MODEL_API_KEY", " sk-canary\r\n"),
            ("JUPYTERHUB_API_TOKEN", "hub"),
            ("SOME_NEW_PLATFORM_THING", "new"),
        ];
        let handover = Handover::from_environment(variables.map(|(k, v)| (k.into(), v.into())));
        assert_eq!(handover.action_environment(), [("PATH".into(), "/bin".into())].into());
        assert_eq!(handover.key(ModelSource::Custom).unwrap().expose_secret(), "sk-canary");
        assert!(!format!("{handover:?}").contains("canary"));
    }

    #[test]
    fn a_login_is_taken_out_of_an_address_and_its_path_is_kept() {
        for login in ["", "token@", "me@lab:p@ss@", "me:pa/ss@"] {
            assert_eq!(without_login(&format!("https://{login}host:8/a")), "https://host:8/a");
        }
        assert_eq!(without_login("https://me:x@host/feed@Release/"), "https://host/feed@Release/");
        assert_eq!(without_login("https://host/feed@Release/"), "https://host/feed@Release/");
    }

    #[test]
    fn a_client_cannot_add_to_the_list() {
        let sent = r#"{"environment": {"TZ": "UTC", "BASH_ENV": "x"}, "keys": {}}"#;
        let handover: Handover = serde_json::from_str(sent).unwrap();
        assert_eq!(handover.action_environment(), [("TZ".into(), "UTC".into())].into());
    }
}
