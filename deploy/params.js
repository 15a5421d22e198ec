// Reject params that would deploy a function whose every run fails.
'use strict';

const LINKS = ['function', 'base_url', 'presigned', 'attachments'];

// Return the param `links`. serverless.yml needs that value, so it cannot be loaded without this check.
exports.links = async ({ resolveVariable }) => {
  const names = ['links', 'linkUrl', 'subnets', 'securityGroups', 'mailFrom', 'mailTo'];
  const [links, linkUrl, subnets, groups, from, to] = await Promise.all(
    names.map((name) => resolveVariable(`param:${name}`)),
  );
  if (!LINKS.includes(links)) throw new Error(`Set the param links to one of ${LINKS.join(', ')}.`);
  if (links === 'base_url' && !linkUrl) throw new Error('links=base_url needs the param linkUrl.');
  if (!subnets !== !groups) throw new Error('Give both of the params subnets and securityGroups, or neither.');
  if (to && !from) throw new Error('The param mailTo needs mailFrom.');
  return links;
};
