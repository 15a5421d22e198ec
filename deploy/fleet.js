// Build the schedules and the IAM policy of serverless.yml from `clusters` in deploy/lambda/census.yaml.
'use strict';

const RATE = 'rate(5 minutes)';

async function readClusters(resolveVariable) {
  const settings = await resolveVariable('file(deploy/lambda/census.yaml), null');
  const listed = settings?.clusters ?? [];
  if (!Array.isArray(listed)) throw new Error('Write `clusters` in deploy/lambda/census.yaml as a list.');
  return listed.map((entry) => (typeof entry === 'object' ? entry : { name: entry }));
}

// A plain `input` would drop the event's time, by which the job recognises a repeated event.
function scheduleEvent(rate, fields) {
  const inputTemplate = `${JSON.stringify(fields).slice(0, -1)},"time":"<time>"}`;
  return { schedule: { rate: [rate], inputTransformer: { inputPathsMap: { time: '$.time' }, inputTemplate } } };
}

// Return one schedule for the job or, with perCluster, one for each cluster and one for the report.
exports.events = async ({ resolveVariable }) => {
  if (String(await resolveVariable('param:perCluster')) !== 'true') return [{ schedule: RATE }];
  const names = (await readClusters(resolveVariable)).map(({ name }) => name);
  if (!names.length || !(await resolveVariable('param:databaseSecret'))) {
    throw new Error('perCluster needs `clusters` in deploy/lambda/census.yaml, and databaseSecret for PostgreSQL.');
  }
  // YAML reads 1.10 as a number, and EventBridge reads <name> as a variable.
  const invalid = names.find((name) => typeof name !== 'string' || /[<>"\\]/.test(name));
  if (invalid !== undefined) {
    throw new Error(`The cluster name ${invalid} is invalid. Put it in quotes, and do not use < > " \\ in it.`);
  }
  return [
    ...names.map((cluster) => scheduleEvent('cron(0/5 * * * ? *)', { step: 'snapshot', cluster })),
    scheduleEvent('cron(2/5 * * * ? *)', { step: 'report' }),
  ];
};

// Return the schedule of the watch. One call serves a whole fleet, unless perCluster gives each cluster its own.
exports.watchEvents = async ({ resolveVariable }) => {
  const enabled = String(await resolveVariable('param:watch')) !== 'false';
  const perCluster = String(await resolveVariable('param:perCluster')) === 'true';
  const targets = perCluster ? (await readClusters(resolveVariable)).map(({ name }) => ({ cluster: name })) : [{}];
  return targets.map((target) => ({
    schedule: { rate: ['rate(1 minute)'], enabled, input: { step: 'watch', ...target } },
  }));
};

// Return a policy that lets the function reach the listed clusters, and no others.
exports.policy = async ({ resolveVariable }) => {
  const listed = await readClusters(resolveVariable);
  const eksArn = ({ eks_cluster: name, eks_region: region }) => ({
    'Fn::Join': [
      ':',
      ['arn', { Ref: 'AWS::Partition' }, 'eks', region ?? { Ref: 'AWS::Region' }, { Ref: 'AWS::AccountId' }, `cluster/${name}`],
    ],
  });
  const distinct = (key) => [...new Set(listed.map((entry) => entry[key]).filter(Boolean))];
  if (distinct('kubeconfig_secret').some((secret) => !secret.startsWith('arn:'))) {
    throw new Error('Give each kubeconfig_secret in `clusters` as a full ARN, so that the IAM policy can name it.');
  }
  const statements = Object.entries({
    'eks:DescribeCluster': listed.filter((entry) => entry.eks_cluster && !entry.eks_role).map(eksArn),
    'sts:AssumeRole': distinct('eks_role'),
    'secretsmanager:GetSecretValue': distinct('kubeconfig_secret'),
  })
    .filter(([, resources]) => resources.length)
    .map(([Action, Resource]) => ({ Effect: 'Allow', Action, Resource }));
  if (!statements.length) return { Ref: 'AWS::NoValue' };
  return { PolicyName: 'clusters', PolicyDocument: { Version: '2012-10-17', Statement: statements } };
};
