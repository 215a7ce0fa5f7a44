//! The container engines that the tests use. Each test gets its own socket, so it can kill the server behind it.

use crate::support::*;
use std::process::{Command, Stdio};

#[derive(Clone, Copy, PartialEq)]
pub enum Engine {
    Docker,
    /// Rootless Podman.
    Podman,
}

impl Engine {
    pub fn is_available(self) -> bool {
        let (what, check) = match self {
            Self::Docker => ("Docker, socat", "command -v socat && docker"),
            Self::Podman => {
                ("a rootless Podman, the docker command", "test $(id -u) != 0 && command -v docker && podman")
            }
        };
        has(
            &format!("{what} and the images of tests/setup/images.sh"),
            &format!("{check} image inspect debian:bullseye"),
        )
    }

    /// Starts Podman's service, or a relay to the machine's Docker, and points the project's `DOCKER_HOST` at it.
    pub fn serve(self, project: &mut Project) -> Server {
        let socket = project.outside("engine.sock").display().to_string();
        std::fs::remove_file(&socket).ok();
        let script = match self {
            Self::Docker => format!(
                "host=$(docker context inspect -f '{{{{.Endpoints.docker.Host}}}}'); exec socat -t 600 UNIX-LISTEN:{socket},fork UNIX-CONNECT:${{host#unix://}}"
            ),
            Self::Podman => format!("exec podman system service --time 0 unix://{socket}"),
        };
        let mut command = Command::new("sh");
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let server = Server(
            command
                .args(["-c", &script])
                .envs(project.env.iter().filter(|(name, _)| name != "DOCKER_HOST").cloned())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        );
        eventually("the engine listens", || std::os::unix::net::UnixStream::connect(&socket).is_ok());
        project.set("DOCKER_HOST", format!("unix://{socket}"));
        server
    }
}

/// Makes a test of each function for each engine.
macro_rules! on_each_engine {
    ($($name:ident),*) => {
        on_each_engine!(docker Docker: $($name)*);
        on_each_engine!(podman Podman: $($name)*);
    };
    ($module:ident $engine:ident: $($name:ident)*) => {
        mod $module {$(
            #[test]
            fn $name() {
                if super::Engine::$engine.is_available() {
                    super::$name(super::Engine::$engine);
                }
            }
        )*}
    };
}
pub(crate) use on_each_engine;
