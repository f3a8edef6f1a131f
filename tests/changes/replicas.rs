//! Replicas add no loads.

use super::*;

on!([Postgres, MySql]: a_change_is_loaded_once_however_late_a_replica_hears_of_it);

fn a_change_is_loaded_once_however_late_a_replica_hears_of_it(engine: Engine) {
    let site = Site::on(engine);
    let project = site.project(&[""]);
    let first = follow(&project);
    let before = loads(&first);
    let replicas = [first, follow(&project), follow(&project)];
    let all_loads = || replicas.iter().map(loads).sum::<usize>();
    throughout(A_WHILE, || assert_eq!(all_loads(), before, "a start is no gap while another replica follows"));

    replicas[2].process.signal("STOP");
    for round in 0..5 {
        site.rename(1, &format!("round {round}"));
        site.wait_for_value("product:1", &format!("round {round}"));
    }
    replicas[2].process.signal("CONT");
    replicas.iter().for_each(wait_until_idle);
    let most = before + if site.database.shows_visibility() { 5 } else { 10 };
    throughout(A_WHILE, || assert!(all_loads() <= most, "{} loads for 5 changes", all_loads() - before));
}

#[test]
fn a_new_replica_reloads_if_the_old_one_dies_before_it_has_caught_up() {
    let site = Site::on(Engine::Postgres);
    let project = site.project(&[""]);
    let old = follow(&project);
    old.process.signal("STOP");
    site.rename(1, "unseen");
    let _new = project.run();
    site.wait_for_value("product:1", "unseen");
}

#[test]
fn replicas_share_changes_on_a_cluster_too() {
    let (site, cluster) = (Site::on(Engine::Postgres), Cluster::start());
    let config = site.config(&format!("url: '{}'", site.database.url()), &[""]);
    let project = Project::new(&config.replace(&site.redis.config(), &cluster.config()));
    let replicas = [follow(&project), follow(&project)];
    let (mut client, before) = (cluster.client(), replicas.iter().map(loads).sum::<usize>());
    site.execute("UPDATE products SET name = 'new'");
    wait_until("the new values", || (1..=3).all(|id| client.get(&format!("product:{id}")).unwrap() == "new"));
    replicas.iter().for_each(wait_until_idle);
    assert_eq!(replicas.iter().map(loads).sum::<usize>(), before + 3);
}
