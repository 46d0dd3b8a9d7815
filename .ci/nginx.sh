# Sourced. Starts nginx on loopback, serving the folder $site at the base URLs $http and $https.
# Under /slow/ the same files come at 64 KiB/s, and /moved/ redirects to https.

source "$(dirname "${BASH_SOURCE[0]}")/loopback.sh"
site=$scratch/site
mkdir "$site"
chmod 755 "$scratch"

http_port=$(free_port) https_port=$(free_port)
http=http://127.0.0.1:$http_port https=https://localhost:$https_port
cat >"$scratch/nginx.conf" <<CONF
daemon off;
pid nginx.pid;
events { worker_connections 1024; }
http {
    log_format brief '\$status \$uri';
    access_log access.log brief;
    sendfile on;
    log_not_found off;
    client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
    uwsgi_temp_path tmp; scgi_temp_path tmp;
    server {
        listen 127.0.0.1:$http_port;
        listen 127.0.0.1:$https_port ssl;
        ssl_certificate $certificate;
        ssl_certificate_key $key;
        root $site;
        location /slow/ { alias $site/; limit_rate 64k; }
        location ~ ^/moved/(.*) { return 302 $https/\$1; }
    }
}
CONF
PATH=$PATH:/usr/sbin nginx -p "$scratch" -c nginx.conf -e stderr &
await_port "$http_port"
