// Build the IAM policy of serverless.yml for the webhooks in deploy/lambda/census.yaml.
'use strict';

// Secrets Manager ends each ARN with a hyphen and six random characters.
const secretArn = (name) => ({
  'Fn::Join': [
    ':',
    ['arn', { Ref: 'AWS::Partition' }, 'secretsmanager', { Ref: 'AWS::Region' }, { Ref: 'AWS::AccountId' }, `secret:${name}-??????`],
  ],
});

// Return a policy that lets the function read the secrets of the webhooks, and no others.
exports.policy = async ({ resolveVariable }) => {
  const settings = await resolveVariable('file(deploy/lambda/census.yaml), null');
  const given = [settings, ...Object.values(settings?.teams ?? {})].map((entry) => entry?.webhook_secret);
  const secrets = [...new Set(given.filter(Boolean).map(String))];
  // The message does not quote the value, which may be the URL itself.
  if (secrets.some((secret) => !/^(arn:[\w:-]+:)?[\w/+=.@-]+$/.test(secret))) {
    throw new Error('Give each webhook_secret as the name or ARN of a secret in Secrets Manager.');
  }
  if (!secrets.length) return { Ref: 'AWS::NoValue' };
  const Resource = secrets.map((secret) => (secret.startsWith('arn:') ? secret : secretArn(secret)));
  const statement = { Effect: 'Allow', Action: 'secretsmanager:GetSecretValue', Resource };
  return { PolicyName: 'webhooks', PolicyDocument: { Version: '2012-10-17', Statement: [statement] } };
};
