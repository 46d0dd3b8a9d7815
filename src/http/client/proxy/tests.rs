use super::*;

fn route(variables: &str, url: &'static str) -> String {
    let get = |name: &str| {
        variables.split(';').find_map(|it| Some(it.strip_prefix(name)?.strip_prefix('=')?.into()))
    };
    match Proxies::from_variables(get, false).for_uri(&Uri::from_static(url)) {
        Ok(proxy) => proxy.map_or("direct".into(), |it| it.origin.to_string()),
        Err(error) => error.to_string(),
    }
}

#[test]
fn a_cgi_program_ignores_a_forged_proxy_where_names_have_no_case() {
    for (is_cgi, is_direct) in [(true, true), (false, false)] {
        let get = |name: &str| match &*name.to_uppercase() {
            "HTTP_PROXY" => Some("forged".into()),
            "REQUEST_METHOD" if is_cgi => Some("GET".into()),
            _ => None,
        };
        let proxy = Proxies::from_variables(get, true).for_uri(&Uri::from_static("http://h/"));
        assert_eq!(proxy.unwrap().is_none(), is_direct);
    }
}

#[test]
fn the_variables_are_read_as_curl_reads_them() {
    for (variables, url, expected) in [
        ("http_proxy=p", "http://h/", "p:1080"),
        ("http_proxy=HTTP://p:80/", "http://h/", "p:80"),
        ("all_proxy=https://u:p@ss@p", "http://h/", "p:443"),
        ("HTTPS_PROXY=a:1;https_proxy=b:2", "https://h/", "b:2"),
        ("https_proxy=;ALL_PROXY=socks5h://[::1]", "https://h/", "[::1]:1080"),
        ("https_proxy=p", "http://h/", "direct"),
        ("HTTP_PROXY=p;REQUEST_METHOD=GET", "http://h/", "direct"),
        ("http_proxy=p;no_proxy=*", "http://10.0.0.1/", "direct"),
        ("http_proxy=p;no_proxy=x *.H", "http://a.h/", "direct"),
        ("http_proxy=p;no_proxy=[::1]", "http://[::1]/", "direct"),
        ("http_proxy=p;no_proxy=h", "http://oh/", "p:1080"),
        ("http_proxy=ftp://p", "http://h/", "http_proxy: \"ftp\" proxies are not supported"),
        ("all_proxy=p:x", "http://h/", "all_proxy: not a URL: invalid port number"),
    ] {
        assert_eq!(route(variables, url), expected, "{variables}");
    }
}
