//! The binlog of MySQL and MariaDB.

mod catalog;
mod column;
mod decode;
mod visibility;
mod wire;

use std::time::Duration;

use sqlx::{AssertSqlSafe, Executor as _, MySqlConnection};

use self::{
    catalog::{Layout, Settings, texts},
    decode::{Decoder, position},
    visibility::{Evidence, GtidSet, TransactionId, Visible},
    wire::Wire,
};
use super::{
    error::FollowError,
    stream::{Decoded, Log, Review, Table, TableReview},
};
use crate::daemon::{config::OriginConfig, origin::MySqlDialer};

/// Access denied, and a privilege is missing.
const DENIED: [&str; 2] = ["1045", "1227"];

pub(super) struct Binlog {
    connection: MySqlConnection,
    settings: Settings,
}

impl Binlog {
    /// The file and the offset at which the log ends. On MariaDB, queries see all that is before it.
    async fn end(&mut self) -> Result<(String, u64), FollowError> {
        let (file, offset) = if self.settings.evidence == Evidence::Position {
            let status = texts(self.connection.fetch_all("SHOW STATUS LIKE 'binlog\\_snapshot\\_%'").await?)?;
            let value = |end| status.iter().find(|row| row[0].ends_with(end)).and_then(|row| row.get(1).cloned());
            (value("file"), value("position"))
        } else {
            let status = texts(self.connection.fetch_all(AssertSqlSafe(self.settings.status_query)).await?)?;
            let mut cells = status.into_iter().flatten();
            (cells.next(), cells.next())
        };
        file.zip(offset.and_then(|offset| offset.parse().ok())).ok_or(FollowError::Unreadable)
    }

    async fn dump(&self, dialer: &MySqlDialer, file: &str, offset: u64) -> Result<Wire, FollowError> {
        let offset = offset.try_into().or(Err(FollowError::OpenTransactions))?;
        Wire::dump(dialer.connect_for_replication().await?, file, offset).await.map_err(|error| match error {
            FollowError::Refused { code, .. } if DENIED.contains(&&*code) => {
                self.settings.lacks("REPLICATION SLAVE").into()
            }
            error => error,
        })
    }
}

impl Log for Binlog {
    type Server = MySqlDialer;
    type Layout = Layout;
    type Id = TransactionId;
    type Reader = (Wire, Decoder);

    async fn connect(dialer: &MySqlDialer) -> Result<Self, FollowError> {
        let mut connection = dialer.connect().await?;
        // In a transaction, the session would keep seeing the server as it was.
        connection.execute("SET autocommit = 1").await?;
        Ok(Self { settings: Settings::read(&mut connection).await?, connection })
    }

    async fn review(&mut self, _: &OriginConfig, tables: &[Table]) -> Result<Review<Layout>, FollowError> {
        catalog::review(&mut self.connection, tables).await
    }

    /// The server looks at the privilege before it looks for the file.
    async fn try_access(&mut self, dialer: &MySqlDialer) -> Result<(), FollowError> {
        let (file, offset) = self.end().await.unwrap_or(("none".into(), 4));
        self.dump(dialer, &file, offset).await.map(drop)
    }

    async fn open(
        &mut self,
        dialer: &MySqlDialer,
        _: &OriginConfig,
        _: Duration,
    ) -> Result<(Self::Reader, u64), FollowError> {
        let (file, offset) = self.end().await?;
        let decoder = Decoder::new(self.settings.evidence, self.settings.commit_time);
        Ok(((self.dump(dialer, &file, offset).await?, decoder), position(&file, offset)))
    }

    fn settling_time(&self) -> Duration {
        if self.settings.evidence == Evidence::Position { Duration::ZERO } else { self.settings.commit_time }
    }

    async fn read(
        (wire, decoder): &mut Self::Reader,
        tables: &[TableReview<Layout>],
        decoded: &mut Decoded<TransactionId>,
    ) -> Result<(), FollowError> {
        wire.receive(|event| decoder.decode(event, tables, decoded)).await
    }

    async fn probe(&mut self, _: &mut Self::Reader, _: u64) -> Result<Option<u64>, FollowError> {
        self.end().await.map(|(file, offset)| Some(position(&file, offset)))
    }

    async fn visibility(&mut self) -> Result<impl Fn(&TransactionId) -> bool, FollowError> {
        let mut visible = Visible::default();
        match self.settings.evidence {
            Evidence::Position => visible.position = self.end().await.map(|(file, offset)| position(&file, offset))?,
            Evidence::Gtid => {
                let executed = texts(self.connection.fetch_all("SELECT @@global.gtid_executed").await?)?;
                visible.gtids = GtidSet::parse(&executed.concat().concat());
            }
            Evidence::None => {}
        }
        Ok(move |id: &TransactionId| visible.has(id))
    }
}
