//! A resource's path within its project, such as `regions/R/targetPools/NAME`.

/// Links read back in full, on another host than requests go to, and perhaps with the
/// project's ID for its number. So only this part is compared.
pub fn of_link(link: &str) -> &str {
    let within_project = link.split_once("projects/").and_then(|(_, rest)| rest.split_once('/'));
    within_project.map_or(link, |(_, path)| path).trim_start_matches('/')
}

pub fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

pub fn collection(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(collection, _)| collection)
}

/// Such as `targetPools`.
pub fn kind(path: &str) -> &str {
    name(collection(path))
}

/// The zone or region.
pub fn location(path: &str) -> &str {
    path.split('/').nth(1).unwrap_or_default()
}

pub fn is_resource_name(name: &str) -> bool {
    name.len() <= 63
        && name.starts_with(|first: char| first.is_ascii_lowercase())
        && !name.ends_with('-')
        && name
            .bytes()
            .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
}
