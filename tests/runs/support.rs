//! Helpers that set up a project, run `matrix` in it and check the result.

use cuda_matrix::report::{self, CellResult, Results};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant, UNIX_EPOCH};

pub const HELLO: &str = "#include <cstdio>\n__global__ void k(int *p) { *p = 1; }\nint main() { puts(\"ok\"); }\n";
pub const HOST_ONLY: &str = "#include <cstdio>\nint main() { puts(\"ok\"); }\n";

/// Each build of `matrix` starts with an empty cache, and removes those of earlier builds.
static SHARED_CACHE: LazyLock<PathBuf> = LazyLock::new(|| {
    let caches = Path::new(env!("CARGO_TARGET_TMPDIR")).join("caches");
    let built = std::fs::metadata(env!("CARGO_BIN_EXE_matrix")).unwrap().modified().unwrap();
    let own = caches.join(built.duration_since(UNIX_EPOCH).unwrap().as_nanos().to_string());
    for old in caches.read_dir().into_iter().flatten().flatten().filter(|entry| entry.path() != own) {
        std::fs::remove_dir_all(old.path()).ok();
    }
    own
});

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn succeeds(script: &str) -> bool {
    Command::new("sh").args(["-c", script]).output().is_ok_and(|output| output.status.success())
}

/// Whether the shell command `check` succeeds. If not, the test reports that it is skipped, or fails in CI.
pub fn has(what: &str, check: &str) -> bool {
    let found = succeeds(check);
    if !found {
        assert!(std::env::var("CI").as_deref() != Ok("true"), "CI must have {what}");
        skip(what);
    }
    found
}

/// Whether a program is on `PATH`. Without it, the test is skipped as for [`has`].
pub fn has_program(name: &str) -> bool {
    has(name, &format!("command -v {name}"))
}

pub fn skip(what: &str) {
    use std::io::Write;
    // The test harness captures `eprintln!`, but not a direct write.
    writeln!(std::io::stderr(), "SKIPPED {}: it needs {what}", std::thread::current().name().unwrap()).ok();
}

pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(600), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// A server process that is stopped when this is dropped.
pub struct Server(pub Child);

impl Drop for Server {
    fn drop(&mut self) {
        signal(&self.0, "TERM");
        self.0.wait().ok();
    }
}

pub fn signal(child: &Child, name: &str) {
    succeeds(&format!("kill -{name} {}", child.id()));
}

pub fn has_ended(pid: &str) -> bool {
    std::fs::read(format!("/proc/{}/cmdline", pid.trim())).unwrap_or_default().is_empty()
}

/// One step of a seeded pseudo-random number generator.
pub fn next_random(random: u64) -> u64 {
    random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407)
}

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// A project in a folder of its own, with its own cache. All tests share one folder of toolkits.
pub struct Project {
    scratch: tempfile::TempDir,
    pub root: PathBuf,
    pub env: Vec<(String, String)>,
}

/// The result of one `matrix` command.
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    pub out: PathBuf,
}

impl Project {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().join("project");
        // An empty value would make `matrix` use the user's own toolkit folder.
        let chosen = std::env::var("MATRIX_TEST_TOOLKIT_DIR").ok().filter(|folder| !folder.is_empty());
        let toolkits = chosen.unwrap_or(concat!(env!("CARGO_TARGET_TMPDIR"), "/toolkits").into());
        let env = vec![
            ("MATRIX_TOOLKIT_DIR".into(), toolkits),
            ("MATRIX_CACHE_DIR".into(), scratch.path().join("cache").display().to_string()),
            // No result may depend on how busy the machine is.
            ("MATRIX_EXPERIMENT_TIME".into(), "20m".into()),
            // A test sees a GPU only if it asks for one.
            ("CUDA_VISIBLE_DEVICES".into(), String::new()),
        ];
        let project = Self { scratch, root, env };
        project.write("matrix.lock", &std::fs::read_to_string(repository("matrix.lock")).unwrap());
        files.iter().for_each(|(path, text)| project.write(path, text));
        project
    }

    /// A project for a test that is not about the cache. Such tests share one, so that the same program and CMake's
    /// checks of the compiler are built only once.
    pub fn with_shared_cache(files: &[(&str, &str)]) -> Self {
        let mut project = Self::new(files);
        project.set("MATRIX_CACHE_DIR", &*SHARED_CACHE);
        project
    }

    /// A project that has no toolkit and can't download one. Its sources are a.cu and b/main.cu.
    pub fn offline(yaml: &str) -> Self {
        let mut project = Self::new(&[("matrix.yaml", yaml), ("a.cu", HELLO), ("b/main.cu", HELLO)]);
        project.block_downloads();
        project
    }

    pub fn copy_of(folder: &str) -> Self {
        let project = Self::with_shared_cache(&[]);
        project.sh(&format!("cp -r '{}/.' .", repository(folder).display()));
        project
    }

    /// A path beside the project's folder, in the same temporary directory.
    pub fn outside(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// Sets an environment variable for the project's commands.
    pub fn set(&mut self, name: &str, value: impl AsRef<Path>) {
        self.env.push((name.into(), value.as_ref().display().to_string()));
    }

    /// Points the conda mirror at a closed port, and gives the project an empty toolkit folder of its own.
    pub fn block_downloads(&mut self) {
        self.set("MATRIX_CONDA_MIRROR", "http://127.0.0.1:1");
        self.set("MATRIX_TOOLKIT_DIR", self.outside("toolkits"));
    }

    pub fn put_on_path(&mut self, folder: &Path) {
        self.set("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
    }

    pub fn write(&self, path: &str, text: &str) {
        let path = self.root.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.root.join(path)).unwrap()
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let output =
            Command::new("sh").args(["-ec", script]).current_dir(&self.root).envs(self.env.clone()).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_matrix"));
        command.args(shlex::split(line).unwrap()).current_dir(&self.root).env_remove("GITHUB_ACTIONS");
        command.envs(self.env.clone()).stdin(Stdio::null());
        command
    }

    pub fn spawn(&self, line: &str) -> Child {
        self.command(line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    }

    pub fn matrix(&self, line: &str) -> Ran {
        let output = self.command(line).output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let out = self
            .root
            .join(line.split_once("--out ").map_or("reports/latest", |(_, rest)| rest.split(' ').next().unwrap()));
        Ran { code: output.status.code().unwrap(), stdout: text(&output.stdout), stderr: text(&output.stderr), out }
    }

    /// The names of the cells that `matrix list` prints.
    #[track_caller]
    pub fn list(&self, args: &str) -> Vec<String> {
        self.matrix(&format!("list {args}")).exits(0).stdout.lines().map(String::from).collect()
    }

    /// The conda prefix of a version, to use as a local install.
    pub fn prefix(&self, version: &str) -> String {
        let other = Self::new(&[("a.cu", HELLO)]);
        other
            .matrix(&format!("shell a/{version}/sm_90 -- sh -c 'readlink $CUDA_HOME/bin/ptxas'"))
            .exits(0)
            .stdout
            .trim()
            .replace("/bin/ptxas", "")
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no `{text}` in:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    pub fn results(&self) -> Results {
        report::load(&self.out).unwrap()
    }

    #[track_caller]
    pub fn cell(&self, start: &str) -> CellResult {
        let found =
            self.results().cells.into_iter().find(|cell| format!("{}/", cell.id()).starts_with(&format!("{start}/")));
        found.unwrap_or_else(|| panic!("no cell {start} in:\n{}", self.stdout))
    }

    /// Checks verdicts. Each pair is the start of a cell's name, and the start of `OUTCOME STAGE DIAGNOSIS`.
    #[track_caller]
    pub fn shows(self, verdicts: &[(&str, &str)]) -> Self {
        for (start, wanted) in verdicts {
            let cell = self.cell(start);
            let parts = [
                Some(cell.outcome.to_string()),
                cell.stage.map(|stage| stage.to_string()),
                cell.diagnosis.clone().map(|found| found.id),
            ];
            let verdict = parts.into_iter().flatten().collect::<Vec<_>>().join(" ");
            assert!(
                format!("{verdict} ").starts_with(&format!("{wanted} ")),
                "{start} is {verdict}, not {wanted}: {:?}\n{}",
                cell.error,
                cell.log_content.text()
            );
        }
        self
    }
}
