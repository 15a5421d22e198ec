// Build the IAM policy of serverless.yml for `price_source` and `bill` in deploy/lambda/census.yaml.
'use strict';

const s3Arn = (path) => ({ 'Fn::Join': [':', ['arn', { Ref: 'AWS::Partition' }, 's3', '', '', path]] });

// Return the statements that let the function list and read one export, and nothing else in its bucket.
function readExport(address) {
  const [bucket, ...folders] = address.slice('s3://'.length).split('/').filter(Boolean);
  // A manifest's data files are in other folders of its export.
  if (/manifest\.json$/i.test(address) || folders.includes('metadata')) {
    throw new Error("Set `bill` in deploy/lambda/census.yaml to the export's own folder, and not to its manifests.");
  }
  const key = folders.join('/');
  const patterns = key ? [key, `${key}/*`] : ['*'];
  return [
    { Effect: 'Allow', Action: 's3:GetObject', Resource: patterns.map((pattern) => s3Arn(`${bucket}/${pattern}`)) },
    {
      Effect: 'Allow',
      Action: 's3:ListBucket',
      Resource: s3Arn(bucket),
      ...(key && { Condition: { StringLike: { 's3:prefix': patterns } } }),
    },
  ];
}

exports.policy = async ({ resolveVariable }) => {
  const settings = await resolveVariable('file(deploy/lambda/census.yaml), null');
  const statements = settings?.bill?.startsWith('s3://') ? readExport(settings.bill) : [];
  if (settings?.price_source) {
    // Both return only public prices, and neither can be limited to a resource.
    statements.push({ Effect: 'Allow', Action: ['pricing:GetProducts', 'ec2:DescribeSpotPriceHistory'], Resource: '*' });
  }
  if (!statements.length) return { Ref: 'AWS::NoValue' };
  return { PolicyName: 'bill', PolicyDocument: { Version: '2012-10-17', Statement: statements } };
};
