use turnwise::http::{Method, StatusCode, Uri, header};

use super::*;

/// `/<status>?<location>` redirects, and sets the cookie in `X-Set`. Any other path tells what it was sent.
fn mirror(request: Request<Body>) -> io::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    if let Ok(status) = head.uri.path()[1..].parse::<u16>() {
        io::read_to_string(body)?;
        let response =
            Response::builder().status(status).header(header::LOCATION, head.uri.query().unwrap());
        let response = response
            .header(header::SET_COOKIE, format!("c{status}=v; Path=/"))
            .header(header::SET_COOKIE, "s=1; Secure");
        return Ok(response.body("moved".into()).unwrap());
    }
    let names = ["authorization", "cookie", "x-api-key", "accept-language", "content-type"];
    let values = names.map(|name| head.headers.get(name).map_or("-", |it| it.to_str().unwrap()));
    ok(format!("{} {:?} {}", head.method, io::read_to_string(body)?, values.join("|")))
}

#[test]
fn the_status_decides_on_the_method_and_the_body() {
    in_run(|| {
        with_handler(mirror, |site| {
            for (status, method, expected) in [
                (301, Method::POST, "GET \"\""),
                (302, Method::PUT, "PUT \"text\""),
                (303, Method::PUT, "GET \"\""),
                (307, Method::POST, "POST \"text\""),
                (308, Method::POST, "POST \"text\""),
            ] {
                let request =
                    Request::builder().method(method).uri(site.url(&format!("/{status}?end")));
                let response = builder()
                    .build()
                    .send(request.header("content-type", "t").body("text").unwrap())?;
                assert_eq!(response.extensions().get::<Uri>().unwrap().path(), "/end");
                let kind = if expected.starts_with("GET") { "-" } else { "t" };
                assert_eq!(text(Ok(response))?, format!("{expected} -|c{status}=v|-|-|{kind}"));
            }
            let stream = post(&site.url("/307?end"), Body::from_reader(&b"text"[..]));
            assert_eq!(builder().build().send(stream)?.status(), StatusCode::TEMPORARY_REDIRECT);
            Ok(())
        })
    });
}

#[test]
fn credentials_and_cookies_stay_with_their_origin_and_their_chain() {
    in_run(|| {
        with_handler(mirror, |home| {
            with_handler(mirror, |away| {
                let client =
                    builder().header("x-api-key".parse().unwrap(), "k".parse().unwrap()).build();
                let ask = |path: &str| {
                    let request = Request::get(format!("http://me@{}{path}", home.address));
                    text(
                        client.send(
                            request
                                .header("cookie", "mine=1; c302=old")
                                .header("accept-language", "l")
                                .body(())
                                .unwrap(),
                        ),
                    )
                };
                assert_eq!(ask(&format!("/302?{}", away.url("/end")))?, "GET \"\" -|-|-|l|-");
                let there_and_back =
                    format!("/302?{}", away.url(&format!("/301?{}", home.url("/end"))));
                assert_eq!(ask(&there_and_back)?, "GET \"\" Basic bWU6|mine=1; c302=v|k|l|-");
                assert_eq!(ask("/end")?, "GET \"\" Basic bWU6|mine=1; c302=old|k|l|-");
                Ok(())
            })
        })
    });
}

#[test]
fn the_limit_is_kept_and_a_bad_location_is_named() {
    in_run(|| {
        with_handler(mirror, |site| {
            let get = |most, path| builder().max_redirects(most).build().get(&site.url(path));
            assert_eq!(get(0, "/302?/end")?.status(), StatusCode::FOUND);
            assert_eq!(get(2, "/302?/302?/end")?.status(), StatusCode::OK);
            assert_fails(get(1, "/302?/302?/end"), Step::Redirect, "more than 1 redirects");
            assert_fails(
                get(1, "/302?file:///etc/passwd"),
                Step::Redirect,
                "`file` is not supported",
            );
            Ok(())
        })
    });
}

#[test]
fn a_redirect_whose_body_never_ends_is_followed_all_the_same() {
    in_virtual_run(|| {
        let replies = ["HTTP/1.1 302 Found\nLocation: /end\nContent-Length: 9\n\nshort", FINE];
        let fetch = |site: &Site| {
            text(builder().build().get(&site.url("/"))).map(|it| assert_eq!(it, "fine"))
        };
        scripted(&replies, fetch).map(|heads| assert_eq!(connections(&heads), "01"))
    });
}

#[test]
fn a_login_in_a_location_lasts_for_its_origin() {
    in_run(|| {
        with_handler(mirror, |site| {
            let url = site.url(&format!("/301?http://me@{}/302?end", site.address));
            assert_has(text(builder().build().get(&url))?, "Basic bWU6|");
            Ok(())
        })
    });
}

#[test]
fn a_cookie_obeys_its_attributes() {
    let set = [
        "root=1; Path=/",
        "deep=2; Path=/a/b",
        "other=3; Path=/c",
        "sibling=4; Path=/a/bb",
        "unnamed=5",
        "expired=6; Path=/; Expires=Thu, 01 Jan 1970 00:00:00 GMT",
        "lasting=\"7\"; Path=/; Expires=Fri, 01 Jan 2100 00:00:00 GMT",
        "removed=8; Path=/",
        "removed=; Path=/; Max-Age=-1",
        "foreign=9; Path=/; Domain=other.test",
    ];
    let lines = String::from_iter(set.map(|it| format!("Set-Cookie: {it}\n")));
    let redirect = format!("HTTP/1.1 302 Found\nLocation: /a/b/end\n{lines}Content-Length: 0\n\n");
    in_run(|| {
        let heads = scripted(&[&redirect, FINE], |site| {
            builder().build().get(&site.url("/x/y")).map(drop)
        })?;
        let sent = heads[1].split('|').find_map(|line| line.strip_prefix("Cookie: "));
        assert_eq!(sent, Some("deep=2; root=1; lasting=\"7\""));
        Ok(())
    });
}
