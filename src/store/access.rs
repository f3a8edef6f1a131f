//! Logins and certificates: rotating them, and connecting without them.

use redis::ConnectionAddr;

use super::{
    RedisSettings, Store, StoreError,
    dial::{Credentials, Stream},
};

impl Store {
    /// The number of the database that keys are in.
    pub fn database(&self) -> i64 {
        self.link.dialer().connector.credentials().data.db()
    }

    /// A connection to `node` for somebody else, with no login; and whether Redis will take it for one from its own machine.
    pub async fn connect_bare(
        &self,
        node: &ConnectionAddr,
        with_certificate: bool,
    ) -> std::io::Result<(impl Stream + use<>, bool)> {
        let socket = self.link.dialer().connector.socket(node, with_certificate).await?;
        Ok((socket.stream, socket.is_local))
    }

    /// Whether `settings` differ from this store's at most in their logins and certificates.
    pub fn can_rotate_to(&self, settings: &RedisSettings) -> bool {
        Credentials::new(settings).is_ok_and(|new| self.link.dialer().fits(settings, &new))
    }

    /// Connects again, with the logins and certificates of `settings`.
    pub fn rotate(&self, settings: &RedisSettings) -> Result<(), StoreError> {
        self.link.dialer().connector.rotate(Credentials::new(settings)?);
        self.link.redial();
        Ok(())
    }
}
