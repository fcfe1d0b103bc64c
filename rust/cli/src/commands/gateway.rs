//! `gateway serve`, `--interface web`, and the gateway behind JupyterLab's tile.

use std::path::Path;

use heartwood_gateway::{Config, Listening};
use heartwood_ingress::{Ingress, Mode, Options};
use heartwood_protocol::{Code, Exit, Handover, Platform, Result};
use heartwood_sandbox::process::THIS_EXECUTABLE;
use serde_json::json;

use crate::args::{Gateway, Serve};
use crate::terminal::{self, Output};

pub(super) fn run(command: Gateway, session: Option<&str>, output: Output) -> Result<Exit> {
    let listening = match command {
        Gateway::Serve(flags) => announce(*flags, session, output)?,
        Gateway::Tile { socket, base_path, root } => {
            let ingress =
                Ingress::tile(&base_path, &variable("HEARTWOOD_TILE_SECRET").unwrap_or_default())?;
            Listening::on_socket(config(ingress, &root)?, &socket)?
        }
    };
    listening.serve().map(|()| Exit::Done)
}

fn announce(flags: Serve, session: Option<&str>, output: Output) -> Result<Listening> {
    let session = session.map(str::parse::<heartwood_protocol::SessionId>).transpose()?;
    let options = Options {
        mode: flags.ingress_mode.unwrap_or_default(),
        host: flags.host,
        port: flags.port,
        public_origin: flags.public_origin,
        base_path: flags.base_path,
        trusted_proxy_sources: flags.trusted_proxy_source,
        trusted_proxy_uid: flags.trusted_proxy_uid,
        trusted_identity_header: flags.trusted_identity_header,
        trusted_identity: flags.trusted_identity,
        proxy_strips_prefix: flags.proxy_strips_prefix,
        host_loopback_publication: flags.host_loopback_publication,
        token: variable("HEARTWOOD_GATEWAY_TOKEN"),
    };
    let ingress = options.check(rustix::process::geteuid().as_raw())?;
    // On a shared node, someone else may well have the usual port.
    let may_move = ingress.is_direct()
        && options.port.is_none()
        && options.public_origin.is_none()
        && !options.host_loopback_publication;
    let listening = Listening::on_tcp(config(ingress, Path::new("."))?, may_move)?;
    if options.mode != Mode::DirectLoopback && options.token.is_some() {
        terminal::warn(
            "HEARTWOOD_GATEWAY_TOKEN protects nothing behind a proxy, which must authenticate its users.",
        );
    }
    if options.mode == Mode::TrustedProxy && options.trusted_proxy_uid.is_none() {
        terminal::warn(
            "Anyone who can connect from a trusted source can act as you. Where the proxy is on this \
             computer, add `--trusted-proxy-uid`.",
        );
    }

    let (mut link, port) = (listening.link().unwrap_or_default(), listening.port());
    if let Some(session) = session {
        link += &format!("{}session={session}", if link.contains('?') { '&' } else { '?' });
    }
    // No browser is started, since the link would be in its arguments for any user to read.
    output.either(&json!({ "url": link, "port": port }), || {
        let care = if options.mode == Mode::DirectLoopback {
            "The link is your key: do not share it. "
        } else {
            ""
        };
        format!(
            "Open Heartwood in your browser:\n\n  {link}\n\n{care}Ctrl-C \
             closes the page's connection; work under way goes on.\n"
        )
    });
    Ok(listening)
}

fn config(ingress: Ingress, root: &Path) -> Result<Config> {
    Platform::detect(std::env::vars_os())?;
    let root = root.canonicalize().map_err(|error| {
        Code::Storage.says(
            format!("cannot open the folder {}: {}", root.display(), error.kind()),
            "start Heartwood in a folder that exists",
        )
    })?;
    let handover = Handover::from_environment(std::env::vars_os());
    Ok(Config { ingress, root, executable: THIS_EXECUTABLE.into(), handover })
}

fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}
