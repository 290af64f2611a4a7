use axum::http::{Uri, header};
use axum::response::IntoResponse;
use include_dir::{Dir, include_dir};

use crate::failure::Failure;

static SITE: Dir<'_> = include_dir!("$OUT_DIR/site");

pub(crate) async fn file(uri: Uri) -> Result<impl IntoResponse, Failure> {
    let name = uri.path().strip_prefix('/').filter(|name| !name.is_empty()).unwrap_or("index.html");
    let file = SITE.get_file(name).ok_or_else(|| Failure::not_found("page"))?;
    let kind = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    };
    Ok(([(header::CONTENT_TYPE, kind)], file.contents()))
}
