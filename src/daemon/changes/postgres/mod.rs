//! PostgreSQL's logical replication, through a temporary slot.

mod catalog;
mod decode;
mod wire;

use std::time::Duration;

use sqlx::{Executor as _, PgConnection, Row as _};

use self::{catalog::Layout, decode::Decoder, wire::Wire};
use super::{
    error::FollowError,
    stream::{Decoded, Log, Review, Table, TableReview},
};
use crate::daemon::{config::OriginConfig, origin::PostgresServer};

const LOCK_TIMED_OUT: &str = "55P03";
const WAL_PAGE: u64 = 8192;

pub(super) struct Wal {
    connection: PgConnection,
}

impl Wal {
    async fn text(&mut self, query: &'static str) -> Result<String, FollowError> {
        Ok(self.connection.fetch_one(query).await?.try_get_unchecked(0)?)
    }
}

impl Log for Wal {
    type Server = PostgresServer;
    type Layout = Layout;
    type Id = u32;
    type Reader = (Wire, Decoder);

    async fn connect(server: &PostgresServer) -> Result<Self, FollowError> {
        Ok(Self { connection: server.connect_plainly().await? })
    }

    async fn review(&mut self, origin: &OriginConfig, tables: &[Table]) -> Result<Review<Layout>, FollowError> {
        catalog::review(&mut self.connection, &origin.publication, tables).await
    }

    async fn try_access(&mut self, server: &PostgresServer) -> Result<(), FollowError> {
        catalog::check_free_slot(&mut self.connection).await?;
        Wire::new(server.connect_for_replication().await?).command("IDENTIFY_SYSTEM").await
    }

    /// The server drops a temporary slot with its connection. A process that waits for a lock does not notice that
    /// its client has gone, and one whose client is frozen would keep WAL, so both get a timeout.
    async fn open(
        &mut self,
        server: &PostgresServer,
        origin: &OriginConfig,
        patience: Duration,
    ) -> Result<(Self::Reader, u64), FollowError> {
        catalog::check_free_slot(&mut self.connection).await?;
        let mut wire = Wire::new(server.connect_for_replication().await?);
        let settings = format!(
            "SET lock_timeout = {}; SET statement_timeout = 0; SET wal_sender_timeout = '20s'; \
             SET bytea_output = hex; SET client_min_messages = error",
            patience.as_millis()
        );
        wire.command(&settings).await?;
        let slot = format!("keepwarm_{:016x}", fastrand::u64(..));
        let created =
            wire.command(&format!("CREATE_REPLICATION_SLOT {slot} TEMPORARY LOGICAL pgoutput NOEXPORT_SNAPSHOT")).await;
        created.map_err(|error| match error {
            FollowError::Refused { code, .. } if code == LOCK_TIMED_OUT => FollowError::OpenTransactions,
            error => error,
        })?;
        let publication = catalog::quoted(&origin.publication).replace('\'', "''");
        let options = format!("proto_version '1', publication_names '{publication}'");
        wire.command(&format!("START_REPLICATION SLOT {slot} LOGICAL 0/0 ({options})")).await?;
        Ok(((wire, Decoder::new()), 0))
    }

    /// Making the slot has waited for them.
    fn settling_time(&self) -> Duration {
        Duration::ZERO
    }

    async fn read(
        (wire, decoder): &mut Self::Reader,
        tables: &[TableReview<Layout>],
        decoded: &mut Decoded<u32>,
    ) -> Result<(), FollowError> {
        wire.receive(|data| decoder.decode(data, tables, decoded)).await
    }

    async fn probe(&mut self, (wire, _): &mut Self::Reader, position: u64) -> Result<Option<u64>, FollowError> {
        let end = "SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() \
                   ELSE pg_current_wal_flush_lsn() END - '0/0'";
        let end = self.text(end).await?.parse().ok();
        wire.confirm(position).await?;
        // The end of a page is in the middle of a record, which cannot be streamed yet.
        Ok(end.filter(|end| end % WAL_PAGE != 0))
    }

    async fn visibility(&mut self) -> Result<impl Fn(&u32) -> bool, FollowError> {
        let snapshot = Snapshot::parse(&self.text("SELECT txid_current_snapshot()").await?);
        let snapshot = snapshot.ok_or(FollowError::Unreadable)?;
        Ok(move |xid: &u32| snapshot.sees(*xid))
    }
}

/// Transaction ids here have the 32 bits that the stream gives, and wrap around.
struct Snapshot {
    first_unseen: u32,
    running: Vec<u32>,
}

impl Snapshot {
    fn parse(text: &str) -> Option<Self> {
        let mut xids =
            text.split([':', ',']).filter(|xid| !xid.is_empty()).map(|xid| Some(xid.parse::<u64>().ok()? as u32));
        Some(Self { first_unseen: xids.nth(1)??, running: xids.collect::<Option<_>>()? })
    }

    fn sees(&self, xid: u32) -> bool {
        xid.wrapping_sub(self.first_unseen).cast_signed() < 0 && !self.running.contains(&xid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_sees_what_has_ended_also_across_a_wraparound() {
        let snapshot = Snapshot::parse("4294967290:4294967301:4294967290,4294967299").unwrap();
        let seen = [4_294_967_289, 4_294_967_290, 4_294_967_291, 3, 4, 5, 6].map(|xid| snapshot.sees(xid));
        assert_eq!(seen, [true, false, true, false, true, false, false]);
        assert!(Snapshot::parse("7:7:").unwrap().sees(6));
    }
}
