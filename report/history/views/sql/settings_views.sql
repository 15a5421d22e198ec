-- Every value that the stored prices, team rules and retention have had. Those in force have no replaced_at.
CREATE OR REPLACE VIEW settings_history AS
SELECT cluster.name AS cluster, entry.setting, entry.subject, entry.field, entry.value, entry.amount,
    to_timestamp(NULLIF(entry.starts_at, 0)) AS valid_from,
    to_timestamp(NULLIF(entry.ends_at, {{ OPEN }})) AS valid_until,
    entry.added_by AS version, added.source AS stored_by,
    to_timestamp(added.changed_at) AS stored_at,
    entry.removed_by AS replaced_by_version,
    to_timestamp(removed.changed_at) AS replaced_at
FROM census_setting_entries AS entry
JOIN census_clusters AS cluster ON cluster.id = entry.cluster_id
LEFT JOIN census_changes AS added ON added.id = entry.added_by
LEFT JOIN census_changes AS removed ON removed.id = entry.removed_by;
