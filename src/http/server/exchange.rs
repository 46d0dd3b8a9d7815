//! One request and its response, in either version: from the head that has come to a response that is fit to send.

use std::any::Any;
use std::convert::Infallible;
use std::io;
use std::mem;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use hyper::body::Body as _;
use hyper::header::{CONNECTION, CONTENT_LENGTH, HeaderValue};
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Version};

use super::account::Exchange;
use super::failure::{Failure, Outcome};
use super::finished::{Report, Reporter};
use super::handlers::{Call, Place, Responder};
use super::lent_link::LentLink;
use super::request::normalise;
use super::sending::Sending;
use crate::http::body::{Purpose, UpgradeWork};
use crate::http::headers::{Missing, expects_continue};
use crate::http::tunnel::Entrance;
use crate::http::{Body, Upgraded};
use crate::net::report_end;
use crate::panics::{catch, ignore_panic};
use crate::scheduler::{is_caller_cancelled, take_newest_local};
use crate::sync::shared::Latch;
use crate::sys::explain;
use crate::{Scope, task};

/// What all the requests of a connection share.
pub(super) struct Site<'scope, 'env, R> {
    pub responder: &'scope R,
    pub scope: &'scope Scope<'scope, 'env>,
    pub stop: &'scope Latch,
    pub reporter: Option<&'scope Rc<Reporter>>,
}

impl<R> Clone for Site<'_, '_, R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R> Copy for Site<'_, '_, R> {}

/// What the response depends on.
#[derive(Default)]
struct Asked {
    is_head: bool,
    is_connect: bool,
    expects_continue: bool,
    upgrade: Option<Box<Upgrade>>,
    place: Place,
    has_pump: bool,
}

enum Upgrade {
    Http1(OnUpgrade),
    /// The body of a CONNECT.
    Http2(Body),
}

pin_project_lite::pin_project! {
    /// A response that is being made.
    pub(super) struct Answering<'scope, 'env, R: Responder> {
        #[pin]
        call: Call<'scope, R::Future, R::Body>,
        site: Site<'scope, 'env, R>,
        exchange: Option<Exchange>,
        asked: Asked,
        report: Option<Box<Report>>,
        // A response whose body has a reader waits here for one turn, so that its first bytes can go out with its head. That is
        // for the benchmark row `reader-small`.
        held: Option<Box<Response<Sending<R::Body>>>>,
    }
}

impl<'scope, 'env, R: Responder> Answering<'scope, 'env, R> {
    /// It must be [begun](Answering::begin) before it is polled.
    #[inline]
    pub fn new(site: Site<'scope, 'env, R>) -> Self {
        let (call, asked) = (Call::Done { outcome: None }, Asked::default());
        Answering { call, site, exchange: None, asked, report: None, held: None }
    }

    #[inline(always)]
    pub fn begin(
        self: Pin<&mut Self>,
        mut request: Request<Body>,
        exchange: Exchange,
        place: Place,
        may_share_task: impl FnOnce() -> bool,
    ) {
        let mut this = self.project();
        let (Site { responder, scope, reporter, .. }, asked) = (*this.site, this.asked);
        let (account, method) = (&this.exchange.insert(exchange).0.account, request.method());
        (asked.is_head, asked.is_connect) = (method == Method::HEAD, method == Method::CONNECT);
        asked.upgrade = match asked.is_connect && account.is_http2 {
            true => Some(Box::new(Upgrade::Http2(mem::take(request.body_mut())))),
            false => request.extensions().get().cloned().map(Upgrade::Http1).map(Box::new),
        };
        asked.place = place;
        if let Some(peer) = account.peer {
            request.extensions_mut().insert(peer);
        }
        let has_body = !request.body().is_end_stream();
        asked.expects_continue = has_body && expects_continue(request.headers());
        let normalised = normalise(&mut request, has_body);
        *this.report = reporter.map(|reporter| reporter.begin(&request, account.peer));
        match normalised {
            Ok(()) => responder.respond(request, scope, &asked.place, may_share_task, this.call),
            Err(refusal) => this.call.set(Call::failed(refusal)),
        }
    }
}

impl<'scope, R: Responder> Site<'scope, '_, R> {
    /// Makes the headers agree with the body, and starts the tasks that the body needs. There is no body if the response
    /// may have none (RFC 9110, section 6.4.1).
    #[inline]
    fn fit(
        self,
        response: &mut Response<R::Body>,
        asked: &mut Asked,
        exchange: &Exchange,
    ) -> Result<Option<Missing>, Failure> {
        let (status, is_http2) = (response.status(), exchange.0.account.is_http2);
        let is_tunnel = asked.is_connect && status.is_success();
        let is_upgrade = is_tunnel || status == StatusCode::SWITCHING_PROTOCOLS && !is_http2;
        if status.is_informational() && !is_upgrade {
            return Err(format!("{status} cannot be the answer to this request").into());
        }
        let (mut missing, is_head) = (None, asked.is_head);
        let (purpose, length) = Purpose::of(response.body());
        purpose.describe(response.headers_mut());
        if is_upgrade || matches!(status, StatusCode::NO_CONTENT | StatusCode::RESET_CONTENT) {
            response.headers_mut().remove(CONTENT_LENGTH);
            missing = (is_tunnel && is_http2).then_some(Missing(None));
        } else if status != StatusCode::NOT_MODIFIED {
            if !is_head {
                let stated = Missing::of(response.headers(), length);
                missing = Some(stated.map_err(|cause| explain("its response is wrong", cause))?);
            }
            // A handler that knows of HEAD may have left the body out. hyper adds the header for the rest of HTTP/1.
            if let Some(length) =
                length.filter(|&length| if is_head { length > 0 } else { is_http2 })
            {
                response.headers_mut().entry(CONTENT_LENGTH).or_insert_with(|| length.into());
            }
        }
        let body = (response.body_mut() as &mut dyn Any).downcast_mut::<Body>();
        match purpose {
            Purpose::Upgrade(work) => {
                let upgrade = asked.upgrade.take().filter(|_| is_upgrade);
                self.start_upgrade(work, upgrade, body, asked.place.take(), exchange)?;
            }
            _ if missing.is_none() => {}
            Purpose::Written(pipe) => {
                if let Some(job) = pipe.take_job() {
                    self.spawn(asked.place.take(), move || job.run(Some(self.stop)))?;
                }
            }
            _ => {
                if let Some(body) = body
                    && let Some(pump) = body.take_pump()
                {
                    self.spawn(asked.place.take(), || pump.run())?;
                    body.order_chunk();
                    asked.has_pump = true;
                }
            }
        }
        Ok(missing)
    }

    /// Starts a task that works for a request, and so keeps its place.
    fn spawn(self, place: Place, work: impl FnOnce() + 'scope) -> io::Result<()> {
        task::Builder::new().spawn_scoped(self.scope, || (work(), drop(place))).map(drop)
    }

    fn start_upgrade(
        self,
        work: UpgradeWork,
        upgrade: Option<Box<Upgrade>>,
        body: Option<&mut Body>,
        place: Place,
        exchange: &Exchange,
    ) -> Result<(), Failure> {
        let (work, upgrade) = work.take().zip(upgrade).ok_or(
            "it upgrades a request that has not asked for that, or with no fitting status",
        )?;
        let open: Box<dyn FnOnce() -> io::Result<Upgraded>> = match *upgrade {
            Upgrade::Http1(upgrade) => Box::new(|| LentLink::take_back(upgrade)),
            Upgrade::Http2(received) => {
                let body = body.ok_or("a tunnel over HTTP/2 needs a response of `http::Body`")?;
                let entrance;
                (entrance, *body) = Entrance::new();
                Box::new(|| Ok(entrance.open(received)))
            }
        };
        let peer = exchange.0.account.peer;
        Ok(self.spawn(place, move || report_end(peer, catch(|| work(open()?, self.stop))))?)
    }

    /// The response to a failure. A service with another type of body gets none.
    #[cold]
    fn explain(
        self,
        failure: Failure,
        asked: &mut Asked,
        exchange: &Exchange,
    ) -> Response<Option<(R::Body, Missing)>> {
        let (mut head, body) = failure.into_response(exchange.0.account.peer).into_parts();
        let body = (&mut Some(body) as &mut dyn Any).downcast_mut().and_then(Option::take);
        if let Some(body) = body {
            return match self.fit_or_fail(Response::from_parts(head, body), asked, exchange) {
                Ok(response) => response,
                Err(failure) => self.explain(failure, asked, exchange),
            };
        }
        head.headers.clear();
        Response::from_parts(head, None)
    }

    #[inline(always)]
    fn fit_or_fail(
        self,
        mut response: Response<R::Body>,
        asked: &mut Asked,
        exchange: &Exchange,
    ) -> Outcome<Option<(R::Body, Missing)>> {
        let missing = self.fit(&mut response, asked, exchange)?;
        Ok(response.map(|body| missing.map(|missing| (body, missing))))
    }

    #[inline(always)]
    fn finish(
        self,
        outcome: Outcome<R::Body>,
        asked: &mut Asked,
        exchange: Exchange,
        mut report: Option<Box<Report>>,
    ) -> Response<Sending<R::Body>> {
        let fitted = outcome.and_then(|it| self.fit_or_fail(it, asked, &exchange));
        let mut response = fitted.unwrap_or_else(|failure| self.explain(failure, asked, &exchange));
        // A handler that fails because its client has left is reported as one that has given no response.
        report.take_if(|_| {
            response.status() == StatusCode::INTERNAL_SERVER_ERROR && exchange.0.is_cut()
        });
        // A service knows only that the request's body has failed.
        if matches!(response.status().as_u16(), 400 | 500) && exchange.0.has_body_timed_out() {
            *response.status_mut() = StatusCode::REQUEST_TIMEOUT;
        }
        if let Some(report) = &mut report {
            report.finished.status = response.status();
        }
        let mut response = response.map(|body| Sending::new(body, exchange, report));
        // hyper would frame the body by this, and a proxy's response has its upstream's. hyper itself answers HTTP/1.0 in kind.
        *response.version_mut() = Version::HTTP_11;
        if self.stop.is_set() && response.status() != StatusCode::SWITCHING_PROTOCOLS {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }
}

impl<R: Responder> Future for Answering<'_, '_, R> {
    type Output = Result<Response<Sending<R::Body>>, Infallible>;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        if let Some(response) = this.held.take() {
            return Poll::Ready(Ok(*response));
        }
        let mut polled = this.call.as_mut().poll(context);
        if polled.is_pending() && this.exchange.as_ref().is_some_and(|it| it.0.is_cut()) {
            this.call.as_mut().cancel();
            polled = this.call.as_mut().poll(context);
        }
        let outcome = ready!(polled);
        // If the handler has run in this task, its locals must not reach the next request.
        while let Some(local) = take_newest_local() {
            ignore_panic(|| drop(local));
        }
        // A handler in this task has been cancelled with its whole connection, which needs no response.
        if is_caller_cancelled() && this.exchange.as_ref().is_some_and(|it| !it.0.is_cut()) {
            this.call.set(Call::done(outcome));
            return Poll::Pending;
        }
        // A handler may keep the body to read it later. Its client must be told to go on before it has the response, or it
        // may never send the body. That takes one more poll of the connection.
        if this.asked.expects_continue
            && outcome.as_ref().is_ok_and(|response| response.status().is_success())
            && this.exchange.as_ref().is_some_and(|it| it.0.ask_for_body())
        {
            this.call.set(Call::done(outcome));
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let exchange = this.exchange.take().expect("a future is ready once");
        let response = this.site.finish(outcome, this.asked, exchange, this.report.take());
        if !mem::take(this.asked).has_pump {
            return Poll::Ready(Ok(response));
        }
        *this.held = Some(Box::new(response));
        context.waker().wake_by_ref();
        Poll::Pending
    }
}
