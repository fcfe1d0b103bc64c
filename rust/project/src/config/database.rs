//! The address of a database, checked once. It has no place for a secret.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use heartwood_protocol::database::Dialect;
use heartwood_protocol::{Code, Diagnostic, Result, is_in};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use url::Url;

const PORT: u16 = 5432;
const SOCKETS: &str = "/var/run/postgresql";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');
const FORMS: &str =
    "write postgresql://USER@HOST:PORT/DATABASE?schema=SCHEMA, or bigquery://PROJECT/DATASET";

/// In a policy, what is left empty stands for any.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Address {
    Postgres(Server),
    BigQuery { project: String, dataset: String },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    pub user: Option<String>,
    /// Or the folder of its socket.
    pub host: String,
    pub port: u16,
    pub database: String,
    pub schemas: Vec<String>,
}

impl Address {
    /// Whether what was typed as a dataset's place is meant as an address, and no path.
    pub fn is_meant(typed: &str) -> bool {
        let is_scheme =
            |it: &str| it.chars().all(|c| c.is_ascii_alphanumeric() || ":+".contains(c));
        typed.trim().split_once("://").is_some_and(|(scheme, _)| is_scheme(scheme))
    }

    /// As a dataset has it, with nothing left open.
    pub fn of_dataset(typed: &str) -> Result<Self> {
        match typed.parse()? {
            Self::BigQuery { dataset, .. } if dataset.is_empty() => Err(bad("names no dataset")),
            Self::Postgres(server) if server.database.is_empty() => Err(bad("names no database")),
            Self::Postgres(server) if server.schemas.is_empty() => {
                Ok(Self::Postgres(Server { schemas: vec!["public".to_owned()], ..server }))
            }
            whole => Ok(whole),
        }
    }

    pub fn dialect(&self) -> Dialect {
        match self {
            Self::Postgres(_) => Dialect::PostgreSql,
            Self::BigQuery { .. } => Dialect::BigQuery,
        }
    }

    /// Whether this entry of a policy allows `other`.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Postgres(own), Self::Postgres(other)) => {
                (&own.host, own.port) == (&other.host, other.port)
                    && (own.user.is_none() || own.user == other.user)
                    && (own.database.is_empty() || own.database == other.database)
                    && (own.schemas.is_empty()
                        || other.schemas.iter().all(|it| own.schemas.contains(it)))
            }
            (Self::BigQuery { project, dataset }, Self::BigQuery { project: own, dataset: it }) => {
                project == own && (dataset.is_empty() || dataset == it)
            }
            _ => false,
        }
    }

    fn big_query(rest: &str) -> Result<Self> {
        let rest = rest.trim_end_matches('/');
        // Google's own tools join the two with a dot or a colon, and an old project's name has both.
        let (project, dataset) =
            rest.split_once('/').or(rest.rsplit_once(['.', ':'])).unwrap_or((rest, ""));
        let is_of = |text: &str, marks: &str| {
            text.len() <= 1024
                && text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
        };
        let is_project = project.starts_with(char::is_alphanumeric) && is_of(project, "-_.:");
        match is_project && is_of(dataset, "_") {
            true => Ok(Self::BigQuery { project: project.to_owned(), dataset: dataset.to_owned() }),
            false => Err(bad("has no name of a project and a dataset")),
        }
    }
}

impl Server {
    /// Nothing that is sent to it leaves this computer.
    pub fn is_local(&self) -> bool {
        self.host.starts_with('/')
            || self.host == "localhost"
            || self.host.parse().is_ok_and(|it: IpAddr| it.to_canonical().is_loopback())
    }

    fn read(text: &str) -> Result<Self> {
        let url = Url::parse(text).map_err(|_| bad("cannot be read"))?;
        let plain = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let has_password = url.query_pairs().any(|(name, _)| name.to_lowercase().contains("pass"));
        if url.password().is_some() || has_password {
            return Err(Code::BadDataset.says(
                "the address holds a password, which would be stored with the project",
                "take it out, and put it in the file ~/.pgpass or the variable PGPASSWORD",
            ));
        }
        let host = plain(url.host_str().unwrap_or(SOCKETS).trim_matches(['[', ']']));
        let mut server = Self {
            user: Some(plain(url.username())).filter(|it| !it.is_empty()),
            host: if host.starts_with('/') { host } else { host.to_lowercase() },
            port: url.port().unwrap_or(PORT),
            database: plain(url.path().trim_matches('/')),
            schemas: Vec::new(),
        };
        let mut wants_plain = false;
        for (name, value) in url.query_pairs() {
            match &*name {
                "schema" => server.schemas.extend(value.split(',').map(|it| it.trim().to_owned())),
                "host" if value.starts_with('/') => server.host = value.into_owned(),
                "sslmode" => wants_plain = is_in("disable allow", &value),
                _ => return Err(bad("has a parameter other than `schema`")),
            }
        }
        let is_systems = |it: &String| it.starts_with("pg_") || it == "information_schema";
        let is_odd = |it: &String| it.is_empty() || it.contains(char::is_control);
        if wants_plain && !server.is_local() {
            Err(bad("turns TLS off, which a server on another computer has to use"))
        } else if server.schemas.iter().any(is_systems) {
            Err(bad("names one of the server's own schemas"))
        } else if url.fragment().is_some()
            || server.database.contains(|c: char| c.is_control() || "@/".contains(c))
            || server.schemas.iter().chain(&server.user).chain([&server.host]).any(is_odd)
        {
            Err(bad("cannot be read"))
        } else {
            Ok(server)
        }
    }
}

/// It never repeats the address, which may hold a password.
fn bad(what: &str) -> Diagnostic {
    Code::BadDataset.says(format!("the database's address {what}"), FORMS)
}

impl FromStr for Address {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self> {
        let (scheme, rest) = text.trim().split_once("://").unwrap_or_default();
        match &*scheme.to_lowercase() {
            "postgresql" | "postgres" => Server::read(text.trim()).map(Self::Postgres),
            "bigquery" => Self::big_query(rest),
            _ => Err(bad("is of neither PostgreSQL nor BigQuery")),
        }
    }
}

impl TryFrom<String> for Address {
    type Error = Diagnostic;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Address> for String {
    fn from(address: Address) -> Self {
        address.to_string()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let escaped = |text: &String| utf8_percent_encode(text, ESCAPED).to_string();
        match self {
            Self::BigQuery { project, dataset } => write!(f, "bigquery://{project}/{dataset}"),
            Self::Postgres(Server { user, host, port, database, schemas }) => {
                let user = String::from_iter(user.iter().map(|it| escaped(it) + "@"));
                let is_v6 = host.parse::<std::net::Ipv6Addr>().is_ok();
                let host = if is_v6 { format!("[{host}]") } else { escaped(host) };
                write!(f, "postgresql://{user}{host}:{port}/{}", escaped(database))?;
                match &*Vec::from_iter(schemas.iter().map(escaped)).join(",") {
                    "" => Ok(()),
                    schemas => write!(f, "?schema={schemas}"),
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_spellings_give_one_address_which_reads_back() {
        let cases = [
            (
                " Postgres://me@DB.org/omop?sslmode=require ",
                "postgresql://me@db.org:5432/omop?schema=public",
            ),
            ("postgresql://a%40b@[::1]:6/d?schema=x, y", "postgresql://a%40b@[::1]:6/d?schema=x,y"),
            ("postgresql:///d?host=/tmp", "postgresql://%2Ftmp:5432/d?schema=public"),
            ("bigquery://fc-prod.C2024Q3", "bigquery://fc-prod/C2024Q3"),
            ("bigquery://uni.edu:lab/cdm/", "bigquery://uni.edu:lab/cdm"),
        ];
        for (typed, expected) in cases {
            let address = Address::of_dataset(typed).unwrap();
            assert_eq!(address.to_string(), expected);
            assert_eq!(expected.parse::<Address>().unwrap(), address);
        }
    }

    #[test]
    fn a_password_is_refused_wherever_it_is_and_never_repeated() {
        let logins =
            ["me:hunter2@h/d", "h/d?password=hunter2", "me:hunter2/x@h/d", "me:12/hunter2@h/d"];
        for rest in logins.into_iter().chain(["me:1#hunter2@h/d", "me:1?hunter2@h/d"]) {
            let error = Address::of_dataset(&format!("postgresql://{rest}")).unwrap_err();
            assert!(!format!("{error:?}").contains("hunter2"), "{rest}");
        }
    }

    #[test]
    fn what_is_open_or_unsafe_is_refused() {
        let cases = "postgresql://h postgresql://h/d?sslmode=disable postgresql://h/d?schema=pg_catalog \
            postgresql://h/d?options=-c bigquery://p bigquery://p/d/t bigquery://../d mysql://h/d";
        cases.split(' ').for_each(|it| assert!(Address::of_dataset(it).is_err(), "{it}"));
        assert!(Address::of_dataset("postgresql://127.0.0.1/d?sslmode=disable").is_ok());
    }

    #[test]
    fn a_policy_covers_only_what_it_names() {
        let covers = |rule: &str, it: &str| {
            rule.parse::<Address>().unwrap().covers(&Address::of_dataset(it).unwrap())
        };
        assert!(
            covers("postgresql://h", "postgresql://me@h:5432/d")
                && covers("bigquery://p", "bigquery://p/d")
        );
        assert!(
            !covers("postgresql://h", "postgresql://h.evil/d")
                && !covers("bigquery://p/d", "bigquery://p/d2")
        );
        assert!(!covers("postgresql://h/d?schema=a", "postgresql://h/d?schema=a,b"));
    }
}
