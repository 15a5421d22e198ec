# This file deploys kube-census on AWS Lambda. docs/lambda.md is the guide, and describes every param.
service: kube-census
configValidationMode: error

# Edit these, or pass `--param name=value` on every deployment. An empty param is not used.
params:
  default:
    eksCluster: ''
    eksRegion: '' # Set this if the cluster is not in the function's region.
    eksRole: '' # The ARN of a role to assume for EKS.
    kubeconfigSecret: '' # Use this instead of eksCluster. Give this secret, and the others, as a full ARN.
    watch: true # Set this to false to pause the calls that record changes between snapshots.
    perCluster: false # Set this to give each cluster of a fleet its own invocation (docs/fleets.md).

    mailFrom: '' # The sender, as a bare address.
    mailTo: '' # The recipients, separated by commas.
    smtpPasswordSecret: '' # The SMTP server's other settings go in deploy/lambda/census.yaml.
    links: function # The other modes (base_url, presigned and attachments) deploy no public endpoint.
    linkUrl: '' # The address of your site, for the mode base_url.
    alarmEmail: ''

    databaseSecret: '' # A secret with a PostgreSQL URL. Without it, the history is a SQLite file in the bucket.
    subnets: '' # Separate subnets, and security groups, with commas.
    securityGroups: ''
    kmsKey: '' # The ARN of a key for the bucket and the link secret.
    permissionsBoundary: ''

    reportDays: 1100
    logDays: 30
    memory: 1769 # In MB. At this size, Lambda gives the function one full core.
    disk: 2048 # In MB. A history in the bucket needs twice its size here.
    reservedConcurrency: '' # This applies to each function. A new account has none to reserve.
    architecture: x86_64

provider:
  name: aws
  runtime: python3.13
  architecture: ${param:architecture}
  region: ${opt:region, env:AWS_REGION, env:AWS_DEFAULT_REGION, 'us-east-1'}
  stage: ${opt:stage, 'prod'}
  logRetentionInDays: ${param:logDays}
  versionFunctions: false
  deploymentBucket:
    blockPublicAccess: true

package:
  artifact: dist/kube-census-${param:architecture}.zip # `make package` builds this.

functions:
  run:
    handler: handler.handler
    description: Takes a snapshot, and publishes and mails the reports that are due.
    role: RunRole
    memorySize: ${param:memory}
    ephemeralStorageSize: ${param:disk}
    timeout: 280 # A run must end before the next one starts.
    maximumEventAge: 300 # After this time, the next event does the same work.
    maximumRetryAttempts: 1
    events: ${file(deploy/fleet.js):events} # The function runs every 5 minutes.
    environment: &settings
      CENSUS_CONFIG: census.yaml
      CENSUS_INTERVAL: 5m
      CENSUS_OUTPUT: !Sub s3://${Bucket}/reports
      CENSUS_DATABASE: !Sub s3://${Bucket}/history/census.db
      DATABASE_SECRET: ${param:databaseSecret}
      CENSUS_EKS_CLUSTER: ${param:eksCluster}
      CENSUS_EKS_REGION: ${param:eksRegion}
      CENSUS_EKS_ROLE: ${param:eksRole}
      CENSUS_KUBECONFIG_SECRET: ${param:kubeconfigSecret}
      CENSUS_MAIL_FROM: ${param:mailFrom}
      CENSUS_MAIL_TO: ${param:mailTo}
      CENSUS_SMTP_PASSWORD_SECRET: ${param:smtpPasswordSecret}
      CENSUS_LINKS: ${file(deploy/params.js):links}
      CENSUS_LINK_URL: !If [HasLinkFunction, !GetAtt LinkUrl.FunctionUrl, '${param:linkUrl}']
      CENSUS_LINK_SECRET: !If [HasLinkFunction, !Ref LinkSecret, '']

  # It shares the role of `run`, which is the one that the cluster knows.
  watch:
    handler: handler.handler
    description: Records what changed in the last minute, for the next snapshot to count.
    role: RunRole
    memorySize: 512
    timeout: 55
    maximumEventAge: 60
    maximumRetryAttempts: 0 # The next call resumes where this one stopped.
    events: ${file(deploy/fleet.js):watchEvents}
    environment: *settings

  link:
    handler: handler.link
    description: Serves a report to whoever has a signed link to it.
    condition: HasLinkFunction
    role: LinkRole
    memorySize: 512
    timeout: 20
    environment:
      CENSUS_OUTPUT: !Sub s3://${Bucket}/reports
      CENSUS_LINK_SECRET: !Ref LinkSecret

resources:
  Metadata:
    # W1028 and W8003 warn that conditions are constant, which they are: the params are filled in before
    # CloudFormation reads this. W3005 warns of a DependsOn that the framework adds.
    cfn-lint: {config: {ignore_checks: [W1028, W8003, W3005]}}

  Conditions:
    HasLinkFunction: !Equals ['${param:links}', function]
    HasEks: !Not [!Equals ['${param:eksCluster}', '']]
    HasEksRegion: !Not [!Equals ['${param:eksRegion}', '']]
    HasEksRole: !Not [!Equals ['${param:eksRole}', '']]
    DescribesEks: !And [!Condition HasEks, !Not [!Condition HasEksRole]]
    HasKubeconfig: !Not [!Equals ['${param:kubeconfigSecret}', '']]
    HasSmtpPassword: !Not [!Equals ['${param:smtpPasswordSecret}', '']]
    UsesSes: !And [!Not [!Equals ['${param:mailFrom}', '']], !Not [!Condition HasSmtpPassword]]
    HasAlarmEmail: !Not [!Equals ['${param:alarmEmail}', '']]
    HasPostgres: !Not [!Equals ['${param:databaseSecret}', '']]
    HasVpc: !Not [!Equals ['${param:subnets}', '']]
    HasKey: !Not [!Equals ['${param:kmsKey}', '']]
    HasBoundary: !Not [!Equals ['${param:permissionsBoundary}', '']]
    HasReservation: !Not [!Equals ['${param:reservedConcurrency}', '']]

  Resources:
    Bucket:
      Type: AWS::S3::Bucket
      DeletionPolicy: Retain
      UpdateReplacePolicy: Retain
      Properties:
        PublicAccessBlockConfiguration:
          {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
        OwnershipControls: {Rules: [{ObjectOwnership: BucketOwnerEnforced}]}
        BucketEncryption:
          ServerSideEncryptionConfiguration:
            - !If
              - HasKey
              - BucketKeyEnabled: true
                ServerSideEncryptionByDefault: {SSEAlgorithm: 'aws:kms', KMSMasterKeyID: '${param:kmsKey}'}
              - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
        VersioningConfiguration: {Status: Enabled}
        LifecycleConfiguration:
          Rules:
            - Id: old-versions # Every run leaves a full copy of the database behind.
              Status: Enabled
              NoncurrentVersionExpiration: {NoncurrentDays: 1}
              ExpiredObjectDeleteMarker: true
              AbortIncompleteMultipartUpload: {DaysAfterInitiation: 1}
            - Id: old-reports # The prefix keeps this rule away from history/.
              Status: Enabled
              Prefix: reports/
              ExpirationInDays: ${param:reportDays}

    BucketPolicy:
      Type: AWS::S3::BucketPolicy
      DeletionPolicy: Retain
      UpdateReplacePolicy: Retain
      Properties:
        Bucket: !Ref Bucket
        PolicyDocument:
          Version: '2012-10-17'
          Statement:
            - Effect: Deny
              Principal: '*'
              Action: s3:*
              Resource: [!GetAtt Bucket.Arn, !Sub '${Bucket.Arn}/*']
              Condition: {Bool: {'aws:SecureTransport': 'false'}}

    RunRole:
      Type: AWS::IAM::Role
      Properties:
        AssumeRolePolicyDocument: &assumedByLambda
          Version: '2012-10-17'
          Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: 'sts:AssumeRole'}]
        PermissionsBoundary: !If [HasBoundary, '${param:permissionsBoundary}', !Ref AWS::NoValue]
        Policies:
          - ${file(deploy/fleet.js):policy}
          - ${file(deploy/bill.js):policy}
          - ${file(deploy/teams.js):policy}
          - PolicyName: run
            PolicyDocument:
              Version: '2012-10-17'
              Statement:
                - Effect: Allow
                  Action: ['logs:CreateLogStream', 'logs:PutLogEvents']
                  Resource: [!GetAtt RunLogGroup.Arn, !GetAtt WatchLogGroup.Arn]
                - Effect: Allow
                  Action: ['s3:GetObject', 's3:PutObject']
                  Resource:
                    - !Sub ${Bucket.Arn}/reports/*
                    - !If [HasPostgres, !Ref AWS::NoValue, !Sub '${Bucket.Arn}/history/*']
                - !If
                  - HasPostgres
                  - !Ref AWS::NoValue
                  - Effect: Allow # A snapshot deletes the changes that it has counted, but never the history.
                    Action: s3:DeleteObject
                    Resource: !Sub ${Bucket.Arn}/history/census.db.changes/*
                - Effect: Allow # Without this, S3 reports a missing database as forbidden.
                  Action: s3:ListBucket
                  Resource: !GetAtt Bucket.Arn
                - !If
                  - DescribesEks
                  - Effect: Allow
                    Action: eks:DescribeCluster
                    Resource: !Sub
                      - arn:${AWS::Partition}:eks:${Region}:${AWS::AccountId}:cluster/${param:eksCluster}
                      - Region: !If [HasEksRegion, '${param:eksRegion}', !Ref AWS::Region]
                  - !Ref AWS::NoValue
                - !If
                  - HasEksRole
                  - {Effect: Allow, Action: 'sts:AssumeRole', Resource: '${param:eksRole}'}
                  - !Ref AWS::NoValue
                - !If
                  - UsesSes
                  - Effect: Allow # SES requires SendRawEmail for a raw message, even in its v2 API.
                    Action: ['ses:SendEmail', 'ses:SendRawEmail']
                    Resource: # In the sandbox, the recipients' identities are checked too.
                      - !Sub arn:${AWS::Partition}:ses:*:${AWS::AccountId}:identity/*
                      - !Sub arn:${AWS::Partition}:ses:*:${AWS::AccountId}:configuration-set/*
                    Condition: {StringEquals: {'ses:FromAddress': '${param:mailFrom}'}}
                  - !Ref AWS::NoValue
                - !If [UsesSes, {Effect: Allow, Action: 'ses:GetAccount', Resource: '*'}, !Ref AWS::NoValue]
                - !If
                  - HasLinkFunction
                  - {Effect: Allow, Action: 'secretsmanager:GetSecretValue', Resource: !Ref LinkSecret}
                  - !Ref AWS::NoValue
                - !If
                  - HasKubeconfig
                  - {Effect: Allow, Action: 'secretsmanager:GetSecretValue', Resource: '${param:kubeconfigSecret}'}
                  - !Ref AWS::NoValue
                - !If
                  - HasPostgres
                  - {Effect: Allow, Action: 'secretsmanager:GetSecretValue', Resource: '${param:databaseSecret}'}
                  - !Ref AWS::NoValue
                - !If
                  - HasSmtpPassword
                  - {Effect: Allow, Action: 'secretsmanager:GetSecretValue', Resource: '${param:smtpPasswordSecret}'}
                  - !Ref AWS::NoValue
                - !If
                  - HasVpc
                  - Effect: Allow # Lambda itself needs these to attach the function to the VPC.
                    Action:
                      - ec2:AssignPrivateIpAddresses
                      - ec2:CreateNetworkInterface
                      - ec2:DeleteNetworkInterface
                      - ec2:DescribeNetworkInterfaces
                      - ec2:DescribeSubnets
                      - ec2:UnassignPrivateIpAddresses
                    Resource: '*'
                  - !Ref AWS::NoValue
                - !If
                  - HasKey
                  - Effect: Allow
                    Action: ['kms:Decrypt', 'kms:GenerateDataKey']
                    Resource: ${param:kmsKey}
                    Condition: &throughS3OrSecrets
                      StringLike: {'kms:ViaService': ['s3.*.amazonaws.com', 'secretsmanager.*.amazonaws.com']}
                  - !Ref AWS::NoValue

    LinkRole:
      Type: AWS::IAM::Role
      Condition: HasLinkFunction
      Properties:
        AssumeRolePolicyDocument: *assumedByLambda
        PermissionsBoundary: !If [HasBoundary, '${param:permissionsBoundary}', !Ref AWS::NoValue]
        Policies:
          - PolicyName: link
            PolicyDocument:
              Version: '2012-10-17'
              Statement:
                - Effect: Allow
                  Action: ['logs:CreateLogStream', 'logs:PutLogEvents']
                  Resource: !GetAtt LinkLogGroup.Arn
                - Effect: Allow
                  Action: s3:GetObject
                  Resource:
                    - !Sub ${Bucket.Arn}/reports/index.html
                    - !Sub ${Bucket.Arn}/reports/latest/*
                    - !Sub ${Bucket.Arn}/reports/range/*
                    - !Sub ${Bucket.Arn}/reports/day/*
                    - !Sub ${Bucket.Arn}/reports/week/*
                    - !Sub ${Bucket.Arn}/reports/month/*
                    - !Sub ${Bucket.Arn}/reports/teams/*
                - {Effect: Allow, Action: 'secretsmanager:GetSecretValue', Resource: !Ref LinkSecret}
                - !If
                  - HasKey
                  - {Effect: Allow, Action: 'kms:Decrypt', Resource: '${param:kmsKey}', Condition: *throughS3OrSecrets}
                  - !Ref AWS::NoValue

    LinkSecret:
      Type: AWS::SecretsManager::Secret
      Condition: HasLinkFunction
      Properties:
        Description: Signs the links in kube-census's emails. A new value revokes every link sent so far.
        KmsKeyId: !If [HasKey, '${param:kmsKey}', !Ref AWS::NoValue]
        GenerateSecretString: {PasswordLength: 64, ExcludePunctuation: true}

    # The framework's `url: true` is not used. It cannot be made conditional, and some versions of the
    # framework grant only one of the two permissions that it needs.
    LinkUrl:
      Type: AWS::Lambda::Url
      Condition: HasLinkFunction
      Properties: {TargetFunctionArn: !GetAtt LinkLambdaFunction.Arn, AuthType: NONE}
    LinkUrlPermission:
      Type: AWS::Lambda::Permission
      Condition: HasLinkFunction
      Properties:
        FunctionName: !Ref LinkLambdaFunction
        Principal: '*'
        Action: lambda:InvokeFunctionUrl
        FunctionUrlAuthType: NONE
    LinkInvokePermission:
      Type: AWS::Lambda::Permission
      Condition: HasLinkFunction
      Properties:
        FunctionName: !Ref LinkLambdaFunction
        Principal: '*'
        Action: lambda:InvokeFunction
        InvokedViaFunctionUrl: true

    AlarmTopic:
      Type: AWS::SNS::Topic
    AlarmSubscription:
      Type: AWS::SNS::Subscription
      Condition: HasAlarmEmail
      Properties: {TopicArn: !Ref AlarmTopic, Protocol: email, Endpoint: '${param:alarmEmail}'}
    FailureAlarm:
      Type: AWS::CloudWatch::Alarm
      Properties:
        AlarmDescription: Runs of kube-census are failing. The function's log gives the cause and the fix.
        Namespace: AWS/Lambda
        MetricName: Errors
        Dimensions: [{Name: FunctionName, Value: !Ref RunLambdaFunction}]
        Statistic: Sum
        Period: 300
        EvaluationPeriods: 3
        DatapointsToAlarm: 2 # One failed run loses nothing.
        ComparisonOperator: GreaterThanThreshold
        Threshold: 0
        TreatMissingData: notBreaching
        AlarmActions: [!Ref AlarmTopic]
    SilenceAlarm:
      Type: AWS::CloudWatch::Alarm
      Properties:
        AlarmDescription: No run of kube-census has ended with a new snapshot for 30 minutes.
        Namespace: KubeCensus
        MetricName: Stored
        Dimensions: [{Name: FunctionName, Value: !Ref RunLambdaFunction}]
        Statistic: Sum
        Period: 300
        EvaluationPeriods: 6
        ComparisonOperator: LessThanThreshold
        Threshold: 1
        TreatMissingData: breaching
        AlarmActions: [!Ref AlarmTopic]
        OKActions: [!Ref AlarmTopic]
    # A job that has lost the permission to list pods still stores snapshots, but it counts no hours.
    PartialAlarm:
      Type: AWS::CloudWatch::Alarm
      Properties:
        AlarmDescription: Snapshots have been partial for 30 minutes. The log and the report say what is missing.
        Namespace: KubeCensus
        MetricName: Partial
        Dimensions: [{Name: FunctionName, Value: !Ref RunLambdaFunction}]
        Statistic: Maximum
        Period: 300
        EvaluationPeriods: 6
        ComparisonOperator: GreaterThanThreshold
        Threshold: 0
        TreatMissingData: notBreaching
        AlarmActions: [!Ref AlarmTopic]
        OKActions: [!Ref AlarmTopic]
    MissingClusterAlarm:
      Type: AWS::CloudWatch::Alarm
      Properties:
        AlarmDescription: A cluster of the fleet has been missing for 30 minutes. The report's first screen names it.
        Namespace: KubeCensus
        MetricName: MissingClusters
        Dimensions: [{Name: FunctionName, Value: !Ref RunLambdaFunction}]
        Statistic: Maximum
        Period: 300
        EvaluationPeriods: 6
        ComparisonOperator: GreaterThanThreshold
        Threshold: 0
        TreatMissingData: notBreaching
        AlarmActions: [!Ref AlarmTopic]
        OKActions: [!Ref AlarmTopic]

  extensions:
    RunLambdaFunction: &reachesTheCluster
      Properties:
        ReservedConcurrentExecutions: !If [HasReservation, '${param:reservedConcurrency}', !Ref AWS::NoValue]
        VpcConfig: !If
          - HasVpc
          - SubnetIds: !Split [',', '${param:subnets}']
            SecurityGroupIds: !Split [',', '${param:securityGroups}']
          - !Ref AWS::NoValue
    WatchLambdaFunction: *reachesTheCluster
    LinkLambdaFunction:
      Properties:
        ReservedConcurrentExecutions: !If [HasReservation, '${param:reservedConcurrency}', !Ref AWS::NoValue]

  Outputs:
    BucketName: {Value: !Ref Bucket}
    RunRoleArn: {Value: !GetAtt RunRole.Arn}
    AlarmTopicArn: {Value: !Ref AlarmTopic}
    LinkSecretArn: {Condition: HasLinkFunction, Value: !Ref LinkSecret}
    AccessEntryCommand:
      Condition: HasEks
      Value: !Sub
        - >-
          aws eks create-access-entry --region ${Region} --cluster-name ${param:eksCluster}
          --principal-arn ${Role} --kubernetes-groups kube-census
        - Region: !If [HasEksRegion, '${param:eksRegion}', !Ref AWS::Region]
          Role: !If [HasEksRole, '${param:eksRole}', !GetAtt RunRole.Arn]
