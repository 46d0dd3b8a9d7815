//! tonic's server and client, with no tokio runtime.

use std::convert::Infallible;
use std::future::ready;
use std::io;

use futures_lite::{StreamExt, stream};
use tonic::codegen::Service;
use tonic::{Code, Request, Streaming};
use tonic_health::pb::{HealthCheckRequest as Word, health_check_response::ServingStatus};
use tonic_prost::ProstCodec;
use turnwise::http::{self, Client, Server, Uri};
use turnwise::sync::shared::Latch;
use turnwise::{block_on, scope};

use crate::{Outcome, without_tokio};

fn beside(serve: impl Fn(Server) -> io::Result<()>, test: impl Fn(Uri) -> Outcome) {
    let with_server = || {
        let (server, stop) = (Server::bind("127.0.0.1:0")?, Latch::new());
        let origin = format!("http://{}", server.local_addr()?).parse()?;
        scope(|scope| {
            scope.spawn(|| serve(server.stop_on(stop.clone())).unwrap());
            let outcome = test(origin);
            stop.set();
            outcome
        })
    };
    without_tokio(with_server);
}

fn word(text: &str) -> Word {
    Word { service: text.into() }
}

#[test]
fn a_call_an_error_and_a_stream_from_the_server() {
    beside(ecosystem::tonic::serve, |origin| {
        let mut client = ecosystem::tonic::client(origin);
        assert_eq!(block_on(client.check(word("")))??.get_ref().status(), ServingStatus::Serving);
        assert_eq!(block_on(client.check(word("other")))?.unwrap_err().code(), Code::NotFound);
        let mut news = block_on(client.watch(word("")))??.into_inner();
        assert_eq!(block_on(news.message())??.map(|it| it.status()), Some(ServingStatus::Serving));
        Ok(())
    });
}

#[test]
fn streams_both_ways_take_turns() {
    let echo =
        |request: Request<Streaming<Word>>| ready(Ok(tonic::Response::new(request.into_inner())));
    let serve = |server: Server| {
        server.serve_service(Function(move |request: http::Request<http::Body>| async move {
            let mut grpc = tonic::server::Grpc::new(ProstCodec::<Word, Word>::default());
            Ok::<_, Infallible>(grpc.streaming(Function(echo), request).await)
        }))
    };
    beside(serve, |origin| {
        let client = Client::builder().only_http2().no_proxy().build();
        let (mut grpc, (sender, mut words)) = (
            tonic::client::Grpc::with_origin(client, origin),
            tokio::sync::mpsc::unbounded_channel(),
        );
        let words = Request::new(stream::poll_fn(move |context| words.poll_recv(context)));
        let call =
            grpc.streaming(words, "/Echo/Talk".parse()?, ProstCodec::<Word, Word>::default());
        let mut replies = block_on(call)??.into_inner();
        for size in (0..100).chain([1 << 20]) {
            sender.send(word(&"x".repeat(size)))?;
            assert_eq!(block_on(replies.message())??.map(|it| it.service.len()), Some(size));
        }
        drop(sender);
        assert_eq!(block_on(replies.count())?, 0);
        Ok(())
    });
}

#[derive(Clone)]
struct Function<F>(F);

impl<R, T, E, F: FnMut(R) -> A, A: Future<Output = Result<T, E>>> Service<R> for Function<F> {
    type Response = T;
    type Error = E;
    type Future = A;

    fn poll_ready(&mut self, _: &mut std::task::Context<'_>) -> std::task::Poll<Result<(), E>> {
        Ok(()).into()
    }

    fn call(&mut self, request: R) -> A {
        (self.0)(request)
    }
}
