//! The HTTP client, beside reqwest.

/// A step has so many tasks each get a body of `size` bytes. The server is on plain threads, and only the client's thread is timed.
pub mod get {
    use std::io::{self, Read, Write};
    use std::net::TcpListener;
    use std::thread;

    use crate::workload::Slice;

    const GETS_PER_TASK: u32 = 10;

    /// Returns its URL.
    fn start_server(size: usize) -> io::Result<&'static str> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let url = format!("http://{}/", listener.local_addr()?).leak();
        let response =
            &*format!("HTTP/1.1 200 OK\r\nContent-Length: {size}\r\n\r\n{}", "x".repeat(size))
                .leak();
        thread::spawn(move || {
            for mut stream in listener.incoming().map(Result::unwrap) {
                thread::spawn(move || {
                    while let Ok(1..) = stream.read(&mut [0; 1024])
                        && stream.write_all(response.as_bytes()).is_ok()
                    {}
                });
            }
        });
        Ok(url)
    }

    pub fn ours(tasks: u32, size: usize) -> io::Result<()> {
        let (url, client) =
            (start_server(size)?, turnwise::http::Client::builder().no_proxy().build());
        let work = || {
            for _ in 0..GETS_PER_TASK {
                assert_eq!(client.get(url).unwrap().into_body().bytes().unwrap().len(), size);
            }
        };
        loop {
            let slice = Slice::next();
            for _ in 0..slice.steps {
                turnwise::scope(|scope| (0..tasks).for_each(|_| drop(scope.spawn(work))));
            }
            slice.report_thread_cpu(tasks * GETS_PER_TASK);
        }
    }

    pub async fn theirs(tasks: u32, size: usize) -> io::Result<()> {
        let (url, client) =
            (start_server(size)?, reqwest::Client::builder().no_proxy().build().unwrap());
        let work = |client: reqwest::Client| async move {
            for _ in 0..GETS_PER_TASK {
                assert_eq!(
                    client.get(url).send().await.unwrap().bytes().await.unwrap().len(),
                    size
                );
            }
        };
        loop {
            let slice = Slice::next();
            for _ in 0..slice.steps {
                tokio::task::JoinSet::from_iter((0..tasks).map(|_| work(client.clone())))
                    .join_all()
                    .await;
            }
            slice.report_thread_cpu(tasks * GETS_PER_TASK);
        }
    }
}
