//! The header that opens a SCRAM or OAUTHBEARER exchange, and the way that names are written in it (RFC 5801).

pub(super) struct Opening<'a> {
    /// As it was sent, with both commas.
    pub header: &'a str,
    /// Empty unless the client says whom it acts for.
    pub acting_as: String,
    pub body: &'a str,
}

impl Opening<'_> {
    /// Refuses a client that demands channel binding, which Kafka's mechanisms do not have.
    pub(super) fn parse(message: &str) -> Option<Opening<'_>> {
        let (identity, body) = message.strip_prefix("n,").or_else(|| message.strip_prefix("y,"))?.split_once(',')?;
        let acting_as = if identity.is_empty() { String::new() } else { unescape(identity.strip_prefix("a=")?)? };
        Some(Opening { header: &message[..message.len() - body.len()], acting_as, body })
    }
}

pub(super) fn escape(name: &str) -> String {
    name.replace('=', "=3D").replace(',', "=2C")
}

pub(super) fn unescape(written: &str) -> Option<String> {
    let valid = written.split('=').skip(1).all(|after| after.starts_with("2C") || after.starts_with("3D"));
    valid.then(|| written.replace("=2C", ",").replace("=3D", "="))
}
