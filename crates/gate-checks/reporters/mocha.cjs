// A reporter for Mocha that prints the failures and writes JUnit XML, which Mocha's own cannot do together.
'use strict';
const fs = require('node:fs');
const { formatCase, formatFailedSuite, formatReport } = require('./junit.cjs');

module.exports = function JunitReporter(runner) {
  const elements = [];
  const addCase = (test, outcome) => elements.push(formatCase(test.file ?? '', test.titlePath(), outcome));
  runner.on('pass', (test) => addCase(test, 'passed'));
  runner.on('pending', (test) => addCase(test, 'skipped'));
  runner.on('fail', (runnable, error) => {
    const titles = runnable.titlePath();
    console.log(`FAIL ${titles.join(' > ')}\n${error.stack ?? error.message}`);
    if (runnable.type !== 'hook') {
      addCase(runnable, 'failed');
    } else if (runnable.file && titles.length > 1) {
      elements.push(formatFailedSuite(runnable.file, titles.slice(0, -1)));
    }
  });
  runner.once('end', () => fs.writeFileSync(process.env.GATEHOUSE_MOCHA_REPORT, formatReport(elements)));
};
