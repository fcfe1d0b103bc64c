//! Reaching a server as `psql` would, but with its certificate verified unless it is on this computer.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use heartwood_project::Server;
use heartwood_protocol::{Code, Diagnostic, Login, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio_postgres::config::SslMode;
use tokio_postgres::error::DbError;
use tokio_postgres::{AsyncMessage, Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

const PATIENCE: Duration = Duration::from_secs(20);

pub(super) async fn open(
    server: &Server,
    login: &Login,
) -> Result<(Client, MakeRustlsConnect, UnboundedReceiver<DbError>)> {
    let own =
        || heartwood_project::user_name(rustix::process::geteuid().as_raw()).unwrap_or_default();
    let user = server.user.as_deref().or(login.get("PGUSER")).map_or_else(own, str::to_owned);
    let mut config = Config::new();
    config.host(&server.host).port(server.port).dbname(&server.database).user(&user);
    config.application_name("heartwood").keepalives_idle(Duration::from_secs(60));
    config.ssl_mode(if server.is_local() { SslMode::Prefer } else { SslMode::Require });
    if let Some(password) = password(server, &user, login)? {
        config.password(password);
    }
    let tls = MakeRustlsConnect::new(tls(server, login)?);
    let (client, mut connection) = tokio::time::timeout(PATIENCE, config.connect(tls.clone()))
        .await
        .map_err(|_| {
            Code::DatabaseUnavailable.says(
                "the database did not answer in 20 seconds",
                "check its address, and that this computer can reach it",
            )
        })?
        .map_err(refusal)?;
    let (sender, notices) = unbounded_channel();
    tokio::spawn(async move {
        while let Some(Ok(message)) = std::future::poll_fn(|it| connection.poll_message(it)).await {
            // A view's functions may raise any number, and only a statement's tree is wanted.
            if let AsyncMessage::Notice(notice) = message
                && notice.detail().is_some_and(|it| it.starts_with("{QUERY"))
            {
                let _ = sender.send(notice);
            }
        }
    });
    Ok((client, tls, notices))
}

fn refusal(error: tokio_postgres::Error) -> Diagnostic {
    let why = error.as_db_error().map_or(crate::with_causes(&error), |it| it.message().to_owned());
    if error.code().is_some_and(|it| it.code().starts_with("28"))
        || why.contains("password missing")
    {
        Code::DatabaseLogin.says(
            format!("the database did not let you in: {why:.500}"),
            "put the line HOST:PORT:DATABASE:USER:PASSWORD in the file ~/.pgpass, and run `chmod 600 ~/.pgpass`; or set PGPASSWORD",
        )
    } else if why.contains("TLS") {
        Code::DatabaseUnavailable.says(
            format!("the database's identity cannot be verified: {why:.500}"),
            "ask whoever keeps it for its authority's certificate, and save that as ~/.postgresql/root.crt",
        )
    } else {
        super::unavailable(error)
    }
}

pub(crate) fn password_file(login: &Login) -> Option<PathBuf> {
    login.file("PGPASSFILE", ".pgpass")
}

fn password(server: &Server, user: &str, login: &Login) -> Result<Option<String>> {
    let (None, Some(file)) = (login.get("PGPASSWORD"), password_file(login)) else {
        return Ok(login.get("PGPASSWORD").map(str::to_owned));
    };
    if fs::metadata(&file).is_ok_and(|it| it.mode() & 0o077 != 0) {
        return Err(Code::DatabaseLogin.says(
            format!("other users may read {}, so its passwords are not used", file.display()),
            "run `chmod 600` on it",
        ));
    }
    let host = if server.host.starts_with('/') { "localhost" } else { &server.host };
    let wanted = [host, &server.port.to_string(), &server.database, user];
    Ok(saved_password(&heartwood_project::toml_file::read(&file)?, wanted))
}

/// From the first line of a password file that fits.
fn saved_password(text: &str, wanted: [&str; 4]) -> Option<String> {
    text.lines().filter(|line| !line.starts_with('#')).find_map(|line| {
        let (mut fields, mut field, mut chars) = (Vec::new(), String::new(), line.chars());
        while let Some(c) = chars.next() {
            match c {
                '\\' => field.extend(chars.next()),
                ':' if fields.len() < wanted.len() => fields.push(std::mem::take(&mut field)),
                _ => field.push(c),
            }
        }
        let fits = |(own, wanted): (&String, &str)| own == "*" || own == wanted;
        (fields.len() == wanted.len() && fields.iter().zip(wanted).all(fits)).then_some(field)
    })
}

fn tls(server: &Server, login: &Login) -> Result<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().map_err(crate::failed)?;
    if server.is_local() {
        return Ok(builder
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(OnThisComputer))
            .with_no_client_auth());
    }
    let mut roots = RootCertStore::empty();
    let own =
        login.file("PGSSLROOTCERT", ".postgresql/root.crt").filter(|it| it.as_os_str() != "system");
    roots.add_parsable_certificates(match own {
        None => rustls_native_certs::load_native_certs().certs,
        Some(file) => {
            CertificateDer::pem_file_iter(&file).and_then(Iterator::collect).map_err(|error| {
                Code::DatabaseUnavailable.says(
                    format!("{} cannot be read: {error}", file.display()),
                    "save the certificate in PEM",
                )
            })?
        }
    });
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

/// The end of an SSH tunnel has a far server's certificate, and that server may insist on TLS.
#[derive(Debug)]
struct OnThisComputer;

impl ServerCertVerifier for OnThisComputer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        default_provider().signature_verification_algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_taken_from_the_first_line_that_fits() {
        let text = "# h:5432:d:me:no\r\nother:*:*:*:no\r\nh:5432:d\r\n*:5432:d:me:a\\:b\\\\:c\r\n*:*:*:*:last\r\n";
        assert_eq!(saved_password(text, ["h", "5432", "d", "me"]).unwrap(), "a:b\\:c");
        assert_eq!(saved_password(text, ["h", "5432", "d", "you"]).unwrap(), "last");
        assert_eq!(saved_password("h:1:d:me:x", ["h", "5432", "d", "me"]), None);
    }
}
