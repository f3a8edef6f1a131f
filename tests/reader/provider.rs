//! The choice of rustls's provider is the program's.

use super::builder;
use crate::support::Certificates;

/// A process has one provider, so the test starts itself again, alone.
#[tokio::test]
async fn a_reader_installs_no_tls_provider() {
    const ALONE: &str = "KEEPWARM_TEST_ALONE";
    if std::env::var_os(ALONE).is_none() {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        let output = again.arg("a_reader_installs_no_tls_provider").env(ALONE, "1").output().unwrap();
        let said = String::from_utf8_lossy(&output.stdout);
        return assert!(said.contains("1 passed"), "{said}");
    }
    let files = Certificates::issue();
    let (redis, url) = files.redis(false);
    let ca = std::fs::read_to_string(files.path("ca.crt")).unwrap();
    for (id, address) in [("plain", keepwarm::Redis::url(redis.url())), ("tls", keepwarm::Redis::url(url).ca(ca))] {
        let reader = builder(address).build().await.unwrap();
        reader.get_many([id], |ids| async { Ok::<_, String>(ids.into_iter().map(|id| (id, id.to_owned()))) }).await;
        super::eventually("the value", async || redis.get(&format!("p:{id}")).is_some()).await;
    }
    assert!(rustls::crypto::CryptoProvider::get_default().is_none());
}
