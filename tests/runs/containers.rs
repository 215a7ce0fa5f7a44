//! Container toolkits, on real engines. tests/setup/images.sh makes the base images; no outside registry is used.

use crate::engines::{Engine, on_each_engine};
use crate::projects::CMAKE;
use crate::support::*;
use std::process::{Command, Stdio};

on_each_engine!(
    a_program_is_built_without_privileges_and_runs_on_the_host,
    builds_in_a_container_are_cached_until_a_header_changes,
    no_container_outlives_its_run,
    an_engine_that_dies_causes_an_error_and_the_next_run_recovers,
    an_image_is_rebuilt_only_when_the_files_that_its_dockerfile_uses_change,
    an_image_is_pulled_with_the_users_credentials_and_pinned
);

/// A project whose toolkit is Debian 11's CUDA 11.2.
fn debian_project(files: &[(&str, &str)], rest: &str) -> Project {
    let project = Project::new(files);
    let dockerfile = repository("docker/debian.Dockerfile");
    project.write(
        "matrix.yaml",
        &format!(
            "toolkits: {{ deb: {{ dockerfile: '{}', args: {{ SUITE: bullseye }} }} }}\n{rest}",
            dockerfile.display()
        ),
    );
    project
}

/// A project whose toolkit is in a container. The image is small, and uses the nvcc of the mounted toolkit folder.
pub fn container_project(files: &[(&str, &str)], rest: &str) -> Project {
    let project = Project::new(files);
    let prefix = project.prefix("12.4");
    project.write("../image/Dockerfile", &format!("FROM debian:bullseye\nENV PATH={prefix}/bin:/usr/bin:/bin"));
    let toolkit = format!("{{ dockerfile: ../image/Dockerfile, ccbin: {prefix}/bin/x86_64-conda-linux-gnu-g++ }}");
    project.write("matrix.yaml", &format!("toolkits: {{ deb: {toolkit} }}\n{rest}"));
    project
}

/// The IDs of the containers that this project's runs have started.
fn containers(project: &Project) -> Vec<String> {
    let all =
        project.sh("docker ps -a --filter label=org.cuda-matrix --format '{{.ID}} {{.Label \"org.cuda-matrix\"}}'");
    all.lines()
        .filter(|line| line.contains(project.outside("cache").to_str().unwrap()))
        .map(|line| line[..12].to_owned())
        .collect()
}

#[test]
#[ignore = "it builds an image of 5 GB"]
fn cuda_11_builds_programs_and_cmake_projects() {
    if !Engine::Docker.is_available() {
        return;
    }
    let lists = format!(
        "{CMAKE}find_package(CUDAToolkit REQUIRED)\nadd_executable(a a.cu)\ntarget_link_libraries(a CUDA::cublas)\nset_target_properties(a PROPERTIES CUDA_SEPARABLE_COMPILATION ON)"
    );
    let files = [("CMakeLists.txt", &*lists), ("a.cu", HELLO)];
    let project = debian_project(&files, "archs: [sm_80, sm_90]\ncases: [{ name: p, cmake: {} }, a.cu]");
    let ran = project.matrix("run --pull never").exits(0).shows(&[
        ("p/deb/sm_80", "built"),
        ("a/deb/sm_80", "built"),
        ("a/deb/sm_90", "unsupported compile arch-too-new"),
    ]);
    assert_eq!(ran.results().toolkits[0].cuda.unwrap().to_string(), "11.2");
}

fn a_program_is_built_without_privileges_and_runs_on_the_host(engine: Engine) {
    let files = [
        ("größe x/main.cu", HELLO),
        ("größe x/case.yaml", "flags: -G"),
        ("host.cu", "int main() { return !cudaGetErrorName(cudaSuccess); }"),
    ];
    let yaml = "archs: sm_80\nlink: shared\ncases: [{ path: 'größe x', run: { retarget: false } }, host.cu]";
    let mut project = crate::fake_gpu::with_fake_driver(container_project(&files, yaml));
    let _engine = engine.serve(&mut project);
    for how in ["", "--no-cache"] {
        let ran = project.matrix(&format!("run --pull never {how}")).exits(3).says("no cell of größe x passed");
        let ran = ran.shows(&[("größe x/deb/sm_80", "unsupported load"), ("host/deb/sm_80", "passed")]);
        assert_eq!(ran.cell("host/deb/sm_80").ran_in.as_deref(), Some("host"));
        assert_eq!(containers(&project), Vec::<String>::new());
    }
    let check = "! touch here 2>/dev/null && touch $BUILD/made && ls /sys/class/net && id -u && pwd && grep -E \"CapEff|NoNewPrivs\" /proc/self/status";
    let inside = project.matrix(&format!("shell 'größe x/deb/sm_80' --pull never -- sh -c '{check}'")).exits(0).stdout;
    // Root in a rootless container is this user, and root keeps its access to other users' files.
    let user = if engine == Engine::Podman { "0".into() } else { project.sh("id -u") };
    let capabilities = format!("CapEff:\t{:016}", if project.sh("id -u") == "0" { 2 } else { 0 });
    for part in [&format!("lo\n{user}\n"), "größe x", &capabilities, "NoNewPrivs:\t1"] {
        assert!(inside.contains(part) && !inside.contains("eth0"), "no {part} in {inside}");
    }
    if engine == Engine::Docker {
        let groups = project.matrix("shell host/deb/sm_80 --pull never -- id -G").exits(0).stdout;
        assert!(
            project.sh("id -G").split(' ').all(|own| groups.split_whitespace().any(|group| group == own)),
            "{groups}"
        );
    }
    // The base image was made here, so no other machine could pull it by a digest.
    assert!(!project.read("matrix.lock").contains("debian:"));
}

fn builds_in_a_container_are_cached_until_a_header_changes(engine: Engine) {
    let source = format!("#include \"a.h\"\n{HELLO}");
    let files = [("CMakeLists.txt", &*format!("{CMAKE}add_executable(a a.cu)")), ("a.cu", &source), ("a.h", "")];
    let mut project = container_project(&files, "archs: sm_80\ncases: [{ name: p, cmake: {} }, a.cu]");
    let _engine = engine.serve(&mut project);
    project.matrix("run --pull never").exits(0);
    let again = project.matrix("run --pull never").exits(0);
    assert!(again.results().cells.iter().all(|cell| cell.cached), "{}", again.stderr);
    project.write("a.h", "broken");
    project.matrix("run --pull never").exits(1).shows(&[("p", "failed compile"), ("a", "failed compile")]);
}

fn no_container_outlives_its_run(engine: Engine) {
    for end in ["INT", "KILL", "the container dies"] {
        let mut project = container_project(
            &[],
            "archs: [sm_75, sm_80]\ncases: { name: slow, commands: { build: 'touch $BUILD/begun; sleep 600' } }",
        );
        let _engine = engine.serve(&mut project);
        let mut child = project.spawn("run --pull never --jobs 2");
        eventually("both builds have begun", || project.sh("find .. -name begun 2>/dev/null | wc -l") == "2");
        // There is one container for the toolkit, and one for each cell of a project.
        let running = containers(&project).join(" ");
        match end {
            "INT" | "KILL" => signal(&child, end),
            _ => drop(project.sh(&format!("docker kill {running}"))),
        }
        assert_eq!(child.wait().unwrap().code(), (end != "KILL").then_some(3));
        eventually("the container is gone", || containers(&project).is_empty());
        if end == "the container dies" {
            project.matrix("report").shows(&[("slow/deb/sm_75", "error"), ("slow/deb/sm_80", "error")]);
        }
    }
}

fn an_engine_that_dies_causes_an_error_and_the_next_run_recovers(engine: Engine) {
    let cases = "[a.cu, { name: slow, commands: { build: 'touch $BUILD/begun; sleep $(cat pause); nvcc -ptx a.cu' } }]";
    let mut project = container_project(&[("a.cu", HELLO), ("pause", "600")], &format!("archs: sm_80\ncases: {cases}"));
    let server = engine.serve(&mut project);
    let mut child = project.spawn("run --pull never --jobs 2");
    eventually("one cell is done and one is under way", || {
        project.root.join("reports/latest/results.json").exists()
            && !project.sh("find .. -name begun 2>/dev/null || true").is_empty()
    });
    assert!(succeeds(&format!("kill -KILL -{}", server.0.id())));
    assert_eq!(child.wait().unwrap().code(), Some(3));
    project.matrix("report").shows(&[("a", "built"), ("slow", "error")]);

    let _restarted = engine.serve(&mut project);
    project.write("pause", "0");
    project.matrix("run --pull never").exits(0).shows(&[("a", "built"), ("slow", "built")]);
    eventually("no container is left", || containers(&project).is_empty());
}

fn an_image_is_rebuilt_only_when_the_files_that_its_dockerfile_uses_change(engine: Engine) {
    let dockerfile = "FROM debian:bullseye\nCOPY note /note\nRUN test $https_proxy = http://me:hunter2@127.0.0.1:1";
    let mut project = Project::new(&[
        ("matrix.yaml", "toolkits: { t: { dockerfile: Dockerfile } }\ncases: a.cu"),
        ("a.cu", HELLO),
        ("Dockerfile", dockerfile),
    ]);
    let _engine = engine.serve(&mut project);
    project
        .write("../docker/config.json", r#"{"proxies": {"default": {"httpsProxy": "http://me:hunter2@127.0.0.1:1"}}}"#);
    project.set("DOCKER_CONFIG", project.outside("docker"));
    let build = || {
        project
            .matrix("run --pull never")
            .exits(3)
            .says("there is no nvcc")
            .stderr
            .split(" as ")
            .nth(1)
            .map(|rest| rest.lines().next().unwrap().to_owned())
    };
    let note = |more: &str| project.write("note", &format!("{}{more}", project.root.display()));
    note("");
    let first = build().unwrap();
    project.write("a.cu", HOST_ONLY);
    assert_eq!(build(), None);
    note("changed");
    project.sh(&format!("docker rmi {first} {}", build().unwrap()));
}

fn an_image_is_pulled_with_the_users_credentials_and_pinned(engine: Engine) {
    if !has("docker-registry and htpasswd", "command -v docker-registry && command -v htpasswd") {
        return;
    }
    let address = format!("127.0.0.1:{}", free_port());
    let image = format!("{address}/test/base:1");
    let mut project = Project::new(&[
        ("a.cu", HELLO),
        ("matrix.yaml", &format!("toolkits: {{ t: {{ image: '{image}' }} }}\ncases: a.cu")),
    ]);
    project.write("../registries.conf", &format!("[[registry]]\nlocation = '{address}'\ninsecure = true"));
    project.set("CONTAINERS_REGISTRIES_CONF", project.outside("registries.conf"));
    let _engine = engine.serve(&mut project);
    project.set("DOCKER_CONFIG", project.outside("docker"));
    let settings = format!(
        "version: 0.1\nstorage: {{ inmemory: {{}} }}\nhttp: {{ addr: '{address}' }}\nauth: {{ htpasswd: {{ realm: test, path: passwords }} }}"
    );
    project.write("registry.yml", &settings);
    project.sh("htpasswd -Bbc passwords me secret");
    let registry = Command::new("docker-registry")
        .args(["serve", "registry.yml"])
        .current_dir(&project.root)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
    let _registry = Server(registry.unwrap());
    eventually("the registry listens", || std::net::TcpStream::connect(&address).is_ok());
    // Write the credentials directly, because logging in through Podman fails for a registry without TLS.
    project.write(
        "../login.json",
        &format!(r#"{{"auths": {{"{address}": {{"auth": "{}"}}}}}}"#, project.sh("printf me:secret | base64")),
    );
    let login = "mkdir -p $DOCKER_CONFIG; cp ../login.json $DOCKER_CONFIG/config.json";
    project.sh(&format!("{login}; tar -c passwords | docker import - {image}; docker push {image}; docker rmi {image}; rm $DOCKER_CONFIG/config.json"));

    project.matrix("run --pull never").exits(3).says("--pull never");
    project.matrix("lock").exits(3).says("docker login");
    project.sh(login);
    project.matrix("lock").exits(0).says("pulling");
    let pinned = project
        .sh(&format!("docker image inspect -f '{{{{index .RepoDigests 0}}}}' {image}; docker rmi {image} >/dev/null"));
    assert!(project.read("matrix.lock").contains(pinned.split_once('@').unwrap().1));
    project.matrix("run").says(&format!("pulling {pinned}"));
    project.sh(&format!("docker rmi {pinned}"));
}

#[test]
#[ignore = "it builds an image of 5 GB"]
fn a_host_compiler_from_conda_finds_a_toolkit_that_is_in_usr() {
    if !Engine::Docker.is_available() {
        return;
    }
    let mut project = debian_project(&[("a.cu", HELLO)], "archs: sm_80\ncompilers: gcc-9\ncases: a.cu");
    let _engine = Engine::Docker.serve(&mut project);
    project.matrix("run --pull never").exits(0).shows(&[("a", "built")]);
}

#[test]
fn without_an_engine_the_other_toolkits_still_run() {
    let mut project =
        Project::new(&[("matrix.yaml", "toolkits: [9.2, 12.8]\narchs: sm_70\ncases: a.cu"), ("a.cu", HELLO)]);
    project.set("DOCKER_HOST", "unix:///nowhere");
    project
        .matrix("run --pull never")
        .exits(3)
        .says("DOCKER_HOST")
        .shows(&[("a/9.2", "unavailable"), ("a/12.8", "built")]);
}
