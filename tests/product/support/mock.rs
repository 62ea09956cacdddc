//! An in-process server on loopback or a Unix socket, which stops when dropped.

use axum::Router;
use tokio::runtime::Runtime;

pub struct Mock {
    _runtime: Runtime,
    pub url: String,
}

impl Mock {
    pub fn http(routes: Router) -> Self {
        let runtime = Runtime::new().unwrap();
        let listener = runtime
            .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
            .unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(axum::serve(listener, routes).into_future());
        Self {
            _runtime: runtime,
            url,
        }
    }

    pub fn unix(path: &std::path::Path, routes: Router) -> Self {
        let runtime = Runtime::new().unwrap();
        drop(std::fs::remove_file(path));
        let listener = runtime
            .block_on(async { tokio::net::UnixListener::bind(path) })
            .unwrap();
        runtime.spawn(axum::serve(listener, routes).into_future());
        Self {
            _runtime: runtime,
            url: String::new(),
        }
    }
}
