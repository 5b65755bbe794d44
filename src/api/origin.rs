//! The parts of a URL's origin, and the cross-site check for requests that use a cookie.

use http::request::Parts;

use super::ApiError;

/// Refuses a request that another site's page made a browser send with its cookies.
pub(crate) fn check_same_origin(head: &Parts, public_url: Option<&str>) -> Result<(), ApiError> {
    // A value that is not ASCII counts as present, and matches nothing.
    let get_header = |name: &str| head.headers.get(name).map(|value| value.to_str().unwrap_or(""));
    let is_same_origin = match (get_header("sec-fetch-site"), get_header("origin")) {
        (Some(site), _) => matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => {
            public_url.map(get_origin) == Some(origin)
                || get_authority(origin)
                    .is_some_and(|authority| Some(authority) == get_header("host"))
        }
        // No browser submits a form without one of these headers.
        (None, None) => true,
    };
    is_same_origin.ok_or(ApiError::CrossSite)
}

/// Returns `url` without its path.
pub(crate) fn get_origin(url: &str) -> &str {
    url.match_indices('/').nth(2).and_then(|(end, _)| url.get(..end)).unwrap_or(url)
}

pub(crate) fn get_authority(origin: &str) -> Option<&str> {
    origin.split_once("://").map(|(_, authority)| authority)
}
