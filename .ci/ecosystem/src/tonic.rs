use tonic_health::pb::health_client::HealthClient;
use turnwise::http::{Client, Server, Uri};

pub fn serve(server: Server) -> std::io::Result<()> {
    let (_reporter, service) = tonic_health::server::health_reporter();
    server.serve_service(service)
}

pub fn client(origin: Uri) -> HealthClient<Client> {
    HealthClient::with_origin(Client::builder().only_http2().no_proxy().build(), origin)
}
