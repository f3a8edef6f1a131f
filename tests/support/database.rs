//! A private database. `KEEPWARM_TEST_MYSQL` names another server program than MariaDB's.

use std::{
    os::unix::{
        fs::{MetadataExt, PermissionsExt},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::Command,
};

use sqlx::{AssertSqlSafe, Connection, Executor, Row};
use tempfile::TempDir;

use super::{Certificates, Process, free_port, wait_until};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Postgres,
    MySql,
    Sqlite,
}

pub struct Database {
    pub engine: Engine,
    pub port: u16,
    server: Option<Process>,
    pub dir: TempDir,
    /// Of the next start.
    pub options: Vec<String>,
    mysql: String,
}

/// Runs SQL text, and gives each row's cells as text.
macro_rules! run_sql {
    ($connection:ty, $url:expr, $sql:expr) => {{
        let mut connection = <$connection>::connect($url).await?;
        let rows = connection.fetch_all(AssertSqlSafe($sql)).await?;
        connection.close().await?;
        let cell = |row: &<<$connection as Connection>::Database as sqlx::Database>::Row, n| {
            row.try_get_unchecked::<Option<String>, _>(n).unwrap().unwrap_or_else(|| "NULL".into())
        };
        Ok(rows.iter().map(|row| (0..row.len()).map(|n| cell(row, n)).collect()).collect())
    }};
}

impl Database {
    pub fn postgres() -> Self {
        Self::start(Engine::Postgres)
    }

    pub fn mysql() -> Self {
        Self::start(Engine::MySql)
    }

    /// MariaDB, whatever `KEEPWARM_TEST_MYSQL` says.
    pub fn mariadb() -> Self {
        Self::launch(Engine::MySql, &[], "mariadbd".into())
    }

    pub fn sqlite() -> Self {
        Self::start(Engine::Sqlite)
    }

    pub fn start(engine: Engine) -> Self {
        Self::start_with(engine, &[])
    }

    /// With more of the server's command-line options, such as `["--timezone=Asia/Tokyo"]`.
    pub fn start_with(engine: Engine, options: &[&str]) -> Self {
        Self::launch(engine, options, std::env::var("KEEPWARM_TEST_MYSQL").unwrap_or("mariadbd".into()))
    }

    fn launch(engine: Engine, options: &[&str], mysql: String) -> Self {
        let options = options.iter().map(|&option| option.into()).collect();
        let mut database =
            Self { engine, port: free_port(), server: None, dir: TempDir::new().unwrap(), options, mysql };
        let data = database.dir.path().join("data");
        match engine {
            Engine::Postgres => copy_of_template(&postgres_program("initdb"), &data, init_postgres),
            Engine::MySql => copy_of_template(&mysql_program(&database.mysql), &data, init_mysql),
            Engine::Sqlite => std::fs::write(data, "").unwrap(),
        }
        database.restart();
        if engine == Engine::Sqlite {
            database.execute("PRAGMA journal_mode = WAL");
        }
        database
    }

    pub fn url(&self) -> String {
        self.url_at(self.port)
    }

    /// The URL by way of a proxy on another port.
    pub fn url_at(&self, port: u16) -> String {
        match self.engine {
            Engine::Postgres => format!("postgres://postgres@127.0.0.1:{port}/postgres"),
            Engine::MySql => format!("mysql://root@127.0.0.1:{port}/shop"),
            Engine::Sqlite => format!("sqlite:{}", self.dir.path().join("data").display()),
        }
    }

    /// Runs one or more statements, on a connection of their own. It blocks, in async tests too.
    #[track_caller]
    pub fn execute(&self, sql: &str) {
        self.rows(sql);
    }

    /// The cells of a query's rows, as text.
    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<Vec<String>> {
        self.try_rows(sql).unwrap()
    }

    /// The first cell of a query's first row.
    #[track_caller]
    pub fn value(&self, sql: &str) -> String {
        self.rows(sql).remove(0).remove(0)
    }

    fn try_rows(&self, sql: &str) -> sqlx::Result<Vec<Vec<String>>> {
        let (engine, url) = (self.engine, self.url());
        let run = async {
            match engine {
                Engine::Postgres => run_sql!(sqlx::PgConnection, &url, sql),
                Engine::MySql => run_sql!(sqlx::MySqlConnection, &format!("{url}?ssl-mode=disabled"), sql),
                Engine::Sqlite => run_sql!(sqlx::SqliteConnection, &url, sql),
            }
        };
        let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        std::thread::scope(|scope| scope.spawn(|| runtime().block_on(run)).join().unwrap())
    }

    /// What the server has printed.
    pub fn log(&self) -> String {
        std::fs::read_to_string(self.dir.path().join("server.log")).unwrap()
    }

    /// Stops the server as a crash would. SQLite has no server, so nothing happens to it.
    pub fn stop(&mut self) {
        if let Some(mut server) = self.server.take()
            && self.engine == Engine::Postgres
            && server.exited().is_none()
        {
            // SIGKILL would leave its workers and its shared memory behind.
            server.signal("QUIT");
            server.wait();
        }
    }

    pub fn restart_with_tls(&mut self, certificates: &Certificates) {
        // The server may run as another user, so it gets copies.
        let [cert, key] = ["server.crt", "server.key"].map(|name| {
            let copy = self.dir.path().join(name);
            std::fs::copy(certificates.path(name), &copy).unwrap();
            std::fs::set_permissions(&copy, std::fs::Permissions::from_mode(0o600)).unwrap();
            copy.display().to_string()
        });
        self.options.extend(match self.engine {
            Engine::Postgres => {
                vec!["--ssl=on".into(), format!("--ssl-cert-file={cert}"), format!("--ssl-key-file={key}")]
            }
            _ => vec![format!("--ssl-cert={cert}"), format!("--ssl-key={key}")],
        });
        self.restart();
    }

    /// Starts again on the same port, with its data.
    pub fn restart(&mut self) {
        self.stop();
        let (dir, port) = (self.dir.path(), self.port);
        let mut command = match self.engine {
            Engine::Postgres => postgres_server(dir, port),
            Engine::MySql => mysql_server(&mysql_program(&self.mysql), dir, port),
            Engine::Sqlite => return,
        };
        let log = dir.join("server.log");
        let mut server = Process::spawn(command.args(&self.options), &log);
        wait_until("the database to answer", || {
            assert!(server.exited().is_none(), "{}", std::fs::read_to_string(&log).unwrap());
            self.try_rows("SELECT 1").is_ok()
        });
        self.server = Some(server);
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.stop();
    }
}

/// PgBouncer in transaction mode, with two server connections for all of its clients.
pub struct PgBouncer {
    pub url: String,
    process: Process,
    dir: TempDir,
}

impl PgBouncer {
    pub fn start(database: &Database) -> Self {
        let (port, dir) = (free_port(), TempDir::new().unwrap());
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={} user=postgres\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\n\
             default_pool_size = 2\nserver_round_robin = 1\n",
            database.port
        );
        std::fs::write(dir.path().join("pgbouncer.ini"), settings).unwrap();
        let mut command = unprivileged(&program(&["pgbouncer"], &["/usr/sbin".into()]), dir.path());
        let process = Process::spawn(command.arg("pgbouncer.ini"), &dir.path().join("pgbouncer.log"));
        wait_until("PgBouncer to listen", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { url: database.url_at(port), process, dir }
    }
}

/// The first of `names` on PATH, or in `elsewhere`.
fn program(names: &[&str], elsewhere: &[PathBuf]) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let dirs: Vec<_> = std::env::split_paths(&path).chain(elsewhere.iter().cloned()).collect();
    let found = names.iter().flat_map(|name| dirs.iter().map(move |dir| dir.join(name))).find(|file| file.is_file());
    found.unwrap_or_else(|| panic!("cannot find {}; `make test` installs it", names[0]))
}

/// Debian and Homebrew both keep PostgreSQL off PATH, in a folder for each version.
fn postgres_program(name: &str) -> PathBuf {
    let parents = ["/usr/lib/postgresql", "/opt/homebrew/opt", "/usr/local/opt", "/home/linuxbrew/.linuxbrew/opt"];
    let entries = parents.iter().filter_map(|parent| std::fs::read_dir(parent).ok()).flatten().flatten();
    let mut dirs: Vec<_> = entries.map(|entry| entry.path().join("bin")).collect();
    dirs.sort_by(|a, b| b.cmp(a));
    program(&["initdb"], &dirs).canonicalize().unwrap().with_file_name(name)
}

fn mysql_program(name: &str) -> PathBuf {
    program(&[name], &["/usr/sbin".into()])
}

fn is_root() -> bool {
    tempfile::tempfile().unwrap().metadata().unwrap().uid() == 0
}

#[track_caller]
fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// PostgreSQL and PgBouncer refuse to run as root, so root gives `dir` to nobody and runs them as that.
fn unprivileged(program: &Path, dir: &Path) -> Command {
    const NOBODY: u32 = 65534;
    let mut command = Command::new(program);
    if is_root() {
        run(Command::new("chown").args(["-R", &NOBODY.to_string()]).arg(dir));
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir(dir).env("LC_ALL", "C");
    command
}

/// Fills `data` from a template that `init` makes once for each version of `program`. That takes seconds.
fn copy_of_template(program: &Path, data: &Path, init: fn(&Path, &Path)) {
    let version = xxhash_rust::xxh3::xxh3_64(run(Command::new(program).arg("--version")).as_bytes());
    let template = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("database-{version:x}"));
    let copy = |from: &Path, to: &Path| run(Command::new("cp").arg("-Rp").args([from, to]));
    let lock = std::fs::File::create(template.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    if !template.exists() {
        let (fresh, staged) = (TempDir::new().unwrap(), TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        init(program, fresh.path());
        copy(&fresh.path().join("data"), &staged.path().join("data"));
        std::fs::rename(staged.path().join("data"), &template).unwrap();
    }
    drop(lock);
    copy(&template, data);
}

fn init_postgres(initdb: &Path, dir: &Path) {
    let options = ["-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"];
    run(unprivileged(initdb, dir).args(options).env("TZ", "UTC"));
}

fn postgres_server(dir: &Path, port: u16) -> Command {
    let mut command = unprivileged(&postgres_program("postgres"), dir);
    command.args(["-D", "data", "-F", "-h", "127.0.0.1", "-k", "", "-p", &port.to_string()]);
    command
}

fn mysql_options(dir: &Path) -> Vec<String> {
    let sizes = ["--no-defaults", "--innodb-log-file-size=4M", "--innodb-flush-log-at-trx-commit=2"];
    let paths = [format!("--datadir={}/data", dir.display()), format!("--tmpdir={}", dir.display())];
    sizes.map(String::from).into_iter().chain(paths).chain(is_root().then(|| "--user=root".into())).collect()
}

fn init_mysql(server: &Path, dir: &Path) {
    if run(Command::new(server).arg("--version")).contains("MariaDB") {
        let installer = program(&["mariadb-install-db"], &[server.with_file_name("")]);
        let options = ["--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve"];
        run(Command::new(installer).args(mysql_options(dir)).args(options));
    } else {
        run(Command::new(server).args(mysql_options(dir)).arg("--initialize-insecure"));
    }
}

fn mysql_server(server: &Path, dir: &Path, port: u16) -> Command {
    let setup = dir.join("setup.sql");
    std::fs::write(&setup, "CREATE DATABASE IF NOT EXISTS shop CHARACTER SET utf8mb4;\n").unwrap();
    let mut command = Command::new(server);
    command.args(mysql_options(dir)).args(["--bind-address=127.0.0.1", "--loose-mysqlx=0", "--skip-log-bin"]);
    command.env("TZ", "UTC");
    command.arg(format!("--port={port}")).arg(format!("--socket={}/socket", dir.display()));
    command.arg(format!("--init-file={}", setup.display()));
    command
}
