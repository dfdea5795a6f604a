//! Basic authentication against bcrypt hashes.

use std::collections::{BTreeMap, HashSet};
use std::sync::Mutex;

use base64::Engine;
use hyper::header::HeaderValue;

/// The maximum size of `valid_credentials`. A limit is needed because bcrypt ignores the end of a
/// long password, so one hash can match many passwords.
const MAX_CACHED_CREDENTIAL_COUNT: usize = 100;

#[derive(Default)]
pub(super) struct BasicAuthenticator {
    password_hashes: BTreeMap<String, String>,
    /// A cache of valid credentials, because bcrypt is slow by design and scrapes are frequent.
    valid_credentials: Mutex<HashSet<Vec<u8>>>,
    /// Serializes verification, so that password guessing cannot occupy every core.
    verification_lock: tokio::sync::Mutex<()>,
}

impl BasicAuthenticator {
    pub(super) fn new(password_hashes: BTreeMap<String, String>) -> anyhow::Result<Self> {
        if let Some((user, _)) =
            password_hashes.iter().find(|(_, hash)| hash.parse::<bcrypt::HashParts>().is_err())
        {
            anyhow::bail!(
                "the password of `{user}` is not a bcrypt hash; generate a hash with `htpasswd -nB {user}`"
            );
        }
        Ok(Self { password_hashes, ..Self::default() })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.password_hashes.is_empty()
    }

    pub(super) async fn authenticate_request(&self, authorization: Option<&HeaderValue>) -> bool {
        self.is_empty() || self.verify_credentials(authorization).await.unwrap_or(false)
    }

    async fn verify_credentials(&self, authorization: Option<&HeaderValue>) -> Option<bool> {
        let (_, encoded) = authorization?
            .to_str()
            .ok()?
            .split_once(' ')
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))?;
        let credentials = base64::engine::general_purpose::STANDARD.decode(encoded.trim()).ok()?;
        if self.valid_credentials.lock().ok()?.contains(&credentials) {
            return Some(true);
        }
        let colon_index = memchr::memchr(b':', &credentials)?;
        let user_hash = str::from_utf8(&credentials[..colon_index])
            .ok()
            .and_then(|user| self.password_hashes.get(user));
        // The password of an unknown user is verified against the first configured hash, so that
        // the response time equals that of a wrong password.
        let hash = user_hash.or(self.password_hashes.values().next())?.clone();
        let password = credentials[colon_index + 1..].to_vec();
        let _verification_guard = self.verification_lock.lock().await;
        let is_valid = tokio::task::spawn_blocking(move || bcrypt::verify(password, &hash))
            .await
            .ok()?
            .ok()?
            && user_hash.is_some();
        let mut valid_credentials = self.valid_credentials.lock().ok()?;
        if is_valid && valid_credentials.len() < MAX_CACHED_CREDENTIAL_COUNT {
            valid_credentials.insert(credentials);
        }
        Some(is_valid)
    }
}
