//! Servers that speak MySQL's protocol with a difference. MariaDB stands in for each.

use std::{
    io::{self, Read, Write},
    net::{TcpListener, TcpStream},
    thread,
};

use super::*;
use crate::support::{Certificates, Database, assert_says};

/// A port in front of `db` that refuses a read-only session, as TiDB does by default.
fn tidb(db: &Database) -> u16 {
    let (listener, behind) = (TcpListener::bind("127.0.0.1:0").unwrap(), db.port);
    let serve = move |mut client: TcpStream| -> io::Result<()> {
        let mut server = TcpStream::connect(("127.0.0.1", behind))?;
        let (mut replies, mut back) = (server.try_clone()?, client.try_clone()?);
        thread::spawn(move || io::copy(&mut replies, &mut back));
        loop {
            let mut packet = vec![0; 4];
            client.read_exact(&mut packet)?;
            packet.resize(4 + usize::from(u16::from_le_bytes([packet[0], packet[1]])), 0);
            client.read_exact(&mut packet[4..])?;
            if packet.ends_with(b"READ ONLY") {
                let error = b"\xff\xd3\x04#42000function READ ONLY has only noop implementation in tidb now";
                client.write_all(&[&[error.len() as u8, 0, 0, 1], &error[..]].concat())?;
            } else {
                server.write_all(&packet)?;
            }
        }
    };
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(thread::spawn(move || serve(client)))));
    port
}

#[tokio::test]
async fn tidb_has_no_read_only_session_and_is_still_only_read() {
    let db = Database::mariadb();
    db.execute("CREATE TABLE items (id INT, name TEXT); INSERT INTO items VALUES (1, 'a')");
    let url = format!("{}?ssl-mode=disabled", db.url_at(tidb(&db)));
    assert_eq!(load(&names(origin(&url)), &["1", "2"]).await, ["a", "-"]);
    for query in ["DELETE FROM items", "DROP TABLE items", "ANALYZE DELETE FROM items"] {
        assert_says(&fetcher(&sql(origin(&url), query)).probe().await.unwrap_err().message, "must be a SELECT");
    }
    assert_eq!(db.value("SELECT count(*) FROM items"), "1");
}

#[tokio::test]
async fn tls_without_ecdhe_as_in_mysql_5_7_names_the_setting_that_connects() {
    let mut db = Database::mariadb();
    db.options.extend(["--ssl-cipher=AES256-SHA".into(), "--loose-tls-version=TLSv1.2".into()]);
    db.restart_with_tls(&Certificates::issue());
    let probe = async |url: String| fetcher(&sql(origin(&url), "SELECT 1")).probe().await;
    assert_says(&probe(db.url()).await.unwrap_err().message, "add ?ssl-mode=disabled to url");
    probe(format!("{}?ssl-mode=disabled", db.url())).await.unwrap();
}
