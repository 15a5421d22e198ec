# These are the function's settings (docs/settings.md). The variables that serverless.yml sets override them.
# Every file in this folder is packaged beside the handler, so a setting can refer to one by its bare name.
# Do not put a password here, because the package is kept in the deployment bucket.

price_source: aws # List and spot prices from AWS, for the nodes that `prices` leaves open (docs/aws.md).

# bill: s3://billing/exports/cur2/ # The function is allowed to read only this export.
# time_zone: Europe/Berlin
# mail_periods: [week, month]
# webhook_secret: platform-slack # A chat channel that gets a summary of each report that is mailed.
# teams: # Each gets its own statement (docs/statements.md). The function is allowed to read only these webhooks.
#   ml: {to: [ml@example.com], budget: 2000, webhook_secret: ml-slack}
# clusters: # A fleet (docs/fleets.md). The function is allowed to reach only these clusters.
#   - {name: prod, eks_cluster: prod, eks_region: eu-west-1}
