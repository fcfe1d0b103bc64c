use heartwood_protocol::Code;

use super::*;

fn changed(mut options: Options, change: impl FnOnce(&mut Options)) -> Options {
    change(&mut options);
    options
}

#[test]
fn an_unsafe_configuration_is_refused_with_its_reason() {
    let some = |text: &str| Some(text.to_owned());
    let (direct, jupyter, trusted) = (direct_options, jupyter_options, trusted_options);
    let identified = |name: &str| {
        changed(trusted(), |o| {
            (o.trusted_identity_header, o.trusted_identity) = (some(name), some("portal"))
        })
    };
    let cases = [
        (changed(direct(), |o| o.host = some("0.0.0.0")), "other computers"),
        (
            changed(direct(), |o| {
                (o.host, o.host_loopback_publication) = (some("192.0.2.1"), true)
            }),
            "other computers",
        ),
        (changed(direct(), |o| o.host = some("node7")), "not an IP address"),
        (changed(direct(), |o| o.token = some("short")), "too short"),
        (
            changed(direct(), |o| o.token = some("long enough but with spaces")),
            "cannot go in a link",
        ),
        (changed(direct(), |o| o.base_path = some("/x")), "there is a proxy"),
        (changed(direct(), |o| o.public_origin = some("https://example.test")), "there is a proxy"),
        (changed(direct(), |o| o.proxy_strips_prefix = true), "no effect"),
        (changed(jupyter(), |o| o.host = some("::")), "other computers"),
        (changed(jupyter(), |o| o.public_origin = None), "needs `--public-origin`"),
        (changed(jupyter(), |o| o.base_path = None), "needs `--base-path`"),
        (changed(jupyter(), |o| o.base_path = some("/a/../b")), "cannot be a base path"),
        (changed(jupyter(), |o| o.base_path = some("/a%2Fb")), "cannot be a base path"),
        (changed(jupyter(), |o| o.base_path = some("//other.test")), "cannot be a base path"),
        (changed(jupyter(), |o| o.host_loopback_publication = true), "no effect"),
        (changed(trusted(), |o| o.public_origin = some("*")), "one exact origin"),
        (
            changed(trusted(), |o| o.public_origin = some("https://*.example.test")),
            "one exact origin",
        ),
        (
            changed(trusted(), |o| o.public_origin = some("https://example.test/app")),
            "one exact origin",
        ),
        (changed(trusted(), |o| o.trusted_proxy_sources.clear()), "needs `--trusted-proxy-source`"),
        (
            changed(trusted(), |o| o.trusted_proxy_sources.push("0.0.0.0/0".into())),
            "address or range",
        ),
        (
            changed(trusted(), |o| o.trusted_proxy_sources.push("2001:db8::/32".into())),
            "address or range",
        ),
        (changed(trusted(), |o| o.trusted_proxy_uid = Some(33)), "only on loopback"),
        (changed(trusted(), |o| o.trusted_identity = some("portal")), "or neither"),
        (identified("Authorization"), "identity"),
        (identified("Cookie"), "identity"),
    ];
    for (options, reason) in cases {
        let error = options.check(UID).unwrap_err();
        assert_eq!(error.code, Code::UnsafeIngress);
        assert!(error.message.contains(reason), "{error} lacks {reason}");
    }
    assert!(identified("X-Forwarded-User").check(UID).is_ok());
    assert!(Ingress::tile("/heartwood", "").is_err());
}

#[test]
fn each_mode_has_its_link_and_prints_no_secret_otherwise() {
    let link = |options: Options| options.check(UID).unwrap().link(9000).unwrap();
    let published = changed(direct_options(), |o| {
        (o.host, o.host_loopback_publication) = (Some("0.0.0.0".into()), true)
    });
    assert_eq!(link(published), format!("http://127.0.0.1:9000/?token={TOKEN}"));
    assert_eq!(link(jupyter_options()), "https://hub.example.test/user/a@b/proxy/8767/");
    assert_ne!(link(Options::default()), link(Options::default()));
    assert!(!format!("{:?} {:?}", direct().ingress, tile().ingress).contains(TOKEN));
}
